// A service that runs until it is ended. Its cache fills, and its sessions grow without end.

#include <list>
#include <string>
#include <unistd.h>

std::list<std::string> cache, sessions;

static void fill_cache() {
  cache.emplace_back(4000, 'c');
  if (cache.size() > 100)
    cache.pop_front();
}

static void open_session() { sessions.emplace_back(500, 's'); }

int main() {
  for (;;) {
    fill_cache();
    open_session();
    usleep(2000);
  }
}
