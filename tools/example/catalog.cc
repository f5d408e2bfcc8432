// A small program with one of each problem that the report looks for.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>

static std::map<int, std::string> load_catalog(int items) {
  std::map<int, std::string> catalog;
  for (int item = 0; item < items; item++)
    catalog[item].assign(200, char('a' + item % 26));
  return catalog;
}

static std::string label(const std::string &description) { return description.substr(0, 40); }

static char *append_line(char *log, size_t size, const std::string &line) {
  char *longer = static_cast<char *>(std::realloc(log, size + line.size() + 1));
  if (!longer)
    std::abort();
  std::memcpy(longer + size, line.c_str(), line.size() + 1);
  return longer;
}

char *last_label;
static void remember(const std::string &text) { last_label = strdup(text.c_str()); }

std::unique_ptr<char[]> emergency_reserve;

int main() {
  emergency_reserve.reset(new char[8 << 20]);
  char *log = nullptr;
  size_t log_size = 0, letters = 0;
  for (const auto &[item, description] : load_catalog(100000)) {
    letters += label(description).find_last_not_of('z') + 1;
    if (item % 100 == 0) {
      remember(description);
      log = append_line(log, log_size, description);
      log_size += description.size();
    }
  }
  std::free(log);
  emergency_reserve.reset();
  return letters == 0;
}
