// json [ROUNDS]: builds, prints, parses and copies a document with nlohmann/json.

#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <string>

using nlohmann::json;

static json make_customer(int number) {
  json orders = json::array();
  for (int order = 0; order < number % 5 + 1; order++)
    orders.push_back({{"item", "article number " + std::to_string(number * 7 + order)},
                      {"price", 0.25 * order},
                      {"tags", {"red", "large", "a label too long to be stored inline"}}});
  return {{"id", number}, {"name", "customer " + std::to_string(number)}, {"orders", orders}};
}

static json make_document(int customers) {
  json document = json::array();
  for (int number = 0; number < customers; number++)
    document.push_back(make_customer(number));
  return document;
}

// NOLINTNEXTLINE(bugprone-exception-escape): any exception should end the run.
int main(int count, char **arguments) {
  long rounds = count > 1 ? std::strtol(arguments[1], nullptr, 10) : 6;
  size_t total = 0;
  for (long round = 0; round < rounds; round++) {
    std::string text = make_document(5000).dump();
    json parsed = json::parse(text);
    json copy = parsed;
    copy.erase(0);
    total += text.size() + copy.size() + (copy == parsed);
  }
  std::printf("%zu\n", total);
}
