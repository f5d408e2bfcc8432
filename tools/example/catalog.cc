// A small program with one of each problem that the report looks for.

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <sys/mman.h>

static std::map<int, std::string> catalog;

static void load_catalog(int items) {
  for (int item = 0; item < items; item++)
    catalog[item].assign(200, char('a' + item % 26));
}

static char *make_index(size_t size) {
  void *index = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (index == MAP_FAILED)
    std::abort();
  return static_cast<char *>(std::memset(index, 1, size));
}

static char *append_line(char *log, size_t size, const std::string &line) {
  char *longer = static_cast<char *>(std::realloc(log, size + line.size() + 1));
  if (!longer)
    std::abort();
  std::memcpy(longer + size, line.c_str(), line.size() + 1);
  return longer;
}

char *last_label;
static void remember(const std::string &text) { last_label = strdup(text.c_str()); }

int main() {
  load_catalog(100000);
  char *index = make_index(16 << 20), *log = nullptr;
  size_t log_size = 0;
  for (int item = 0; item < 100000; item += 100) {
    const std::string &description = catalog[item];
    index[item] = description[0];
    remember(description);
    log = append_line(log, log_size, description);
    log_size += description.size();
  }
  std::free(log);
}
