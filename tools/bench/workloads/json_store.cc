// A store of parsed JSON documents. A request finds one by its key and reads two of its fields.

#include "steady_state.h"

#include <nlohmann/json.hpp>
#include <random>
#include <unordered_map>

static std::string user(unsigned number) {
  nlohmann::json document = {{"name", "customer number " + std::to_string(number)},
                             {"active", number % 3 != 0},
                             {"balance", number % 1000},
                             {"address", {{"street", "a street of some length"}, {"zip", number}}}};
  for (unsigned order = 0; order < number % 7; order++)
    document["orders"].push_back({{"item", "an item of the catalogue"}, {"count", order}});
  return document.dump();
}

int main() try {
  const unsigned count = 40000;
  std::minstd_rand random(1); // NOLINT(bugprone-random-generator-seed): runs are to be alike.
  std::unordered_map<unsigned, nlohmann::json> users;
  for (unsigned number = 0; number < count; number++)
    users[number] = nlohmann::json::parse(user(number));
  serve_and_measure(4000000, [&] {
    const nlohmann::json &found = users.at(random() % count);
    return found["active"].get<bool>() ? found["balance"].get<unsigned>() : 0;
  });
} catch (...) {
  return 1;
}
