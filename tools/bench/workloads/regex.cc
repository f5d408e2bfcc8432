// The standard library's regular expressions on lines of a log. It is also what the compilers
// compile.

#include <cstdio>
#include <regex>
#include <string>

// NOLINTNEXTLINE(bugprone-exception-escape): any exception should end the run.
int main() {
  size_t found = 0;
  for (int round = 0; round < 1500; round++) {
    const std::regex pattern("(\\w+)=(\\d{1," + std::to_string(2 + round % 5) + "})(ms|s)?");
    std::string line;
    for (int field = 0; field < 40; field++)
      line += "key" + std::to_string(field) + "=" + std::to_string(round * field) + "ms, ";
    for (std::sregex_iterator match(line.begin(), line.end(), pattern), end; match != end; ++match)
      found += match->str(2).size();
    found += std::regex_replace(line, pattern, "$2:$1").size();
  }
  printf("%zu\n", found);
}
