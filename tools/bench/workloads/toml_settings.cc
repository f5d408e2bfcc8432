// The TOML settings of many tenants. A request finds one tenant's settings and reads a limit.

#include "steady_state.h"

#include <random>
#include <toml++/toml.h>
#include <unordered_map>

static std::string settings(unsigned number) {
  std::string text = "owner = 'tenant number " + std::to_string(number) + " of this service'\n" +
                     "[limits]\nrequests = " + std::to_string(number % 1000) + "\nburst = 10\n";
  for (unsigned route = 0; route < number % 5; route++)
    text += "[[routes]]\npath = '/a/path/of/some/length'\nports = [80, 443]\nweight = 0.5\n";
  return text;
}

int main() try {
  const unsigned count = 25000;
  std::minstd_rand random(1); // NOLINT(bugprone-random-generator-seed): runs are to be alike.
  std::unordered_map<unsigned, toml::table> tenants;
  for (unsigned number = 0; number < count; number++)
    tenants[number] = toml::parse(settings(number));
  serve_and_measure(
      4000000, [&] { return tenants.at(random() % count)["limits"]["requests"].value_or(0U); });
} catch (...) {
  return 1;
}
