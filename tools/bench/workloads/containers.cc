// An inverted index made of the standard library's strings and containers.

#include "random.h"

#include <algorithm>
#include <cstdio>
#include <list>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

static std::string make_line(uint64_t *state) {
  std::string line;
  for (int word = 0; word < 12; word++)
    line += "a-rather-long-word-" + std::to_string(next_random(state) % 5000) + " ";
  return line;
}

int main() {
  uint64_t state = 1;
  size_t total = 0;
  for (int round = 0; round < 8; round++) {
    std::unordered_map<std::string, std::vector<int>> index;
    std::list<std::shared_ptr<std::string>> lines;
    for (int number = 0; number < 8000; number++) {
      lines.push_back(std::make_shared<std::string>(make_line(&state)));
      std::istringstream words(*lines.back());
      for (std::string word; words >> word;)
        index[word.substr(2)].push_back(number);
    }
    std::map<std::string, std::vector<int>> sorted(index.begin(), index.end());
    std::vector<std::string> keys;
    keys.reserve(sorted.size());
    for (const auto &entry : sorted)
      keys.push_back(entry.first + ":" + std::to_string(entry.second.size()));
    std::sort(keys.rbegin(), keys.rend());
    total += keys.front().size() + keys.size();
  }
  std::printf("%zu\n", total);
}
