// Plants idle and busy memory once it reads a line, and keeps the busy part in use until its input
// ends. Each kind of block has a size of its own, by which planted.py finds it. Another line makes
// it check and free its blocks.
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SMALL = 40000, LARGE = 8 << 20, MAPPED = 4 << 20, PAGE = 4096 };
static char *idle[SMALL], *busy[SMALL], *mixed[SMALL], *large, *unused, *only_read, *maps[3];

static char *filled(char *block, size_t size) { return memset(block, 1, size); }
#define MAP(size) mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

static void touch(const volatile char *start, size_t size) {
  for (size_t offset = 0; offset < size; offset += PAGE)
    (void)start[offset];
}

int main(void) {
  char byte;
  assert(dprintf(1, "started\n%d\n", getpid()) > 0 && read(0, &byte, 1) == 1);
  for (int index = 0; index < SMALL; index++) {
    idle[index] = filled(malloc(100), 100);
    busy[index] = filled(calloc(1, 101), 101);
    mixed[index] = filled(realloc(malloc(8), 102), 102);
  }
  large = filled(malloc(LARGE), LARGE);
  unused = malloc(LARGE + 1);
  only_read = calloc(1, LARGE + 2);
  maps[0] = filled(MAP(MAPPED), MAPPED);
  maps[1] = filled(MAP(2 * MAPPED), 2 * MAPPED);
  maps[2] = filled(MAP(3 * MAPPED), 3 * MAPPED);
  assert(write(1, "planted\n", 8) == 8 && !fcntl(0, F_SETFL, O_NONBLOCK));
  ssize_t got;
  do {
    usleep(20000);
    got = read(0, &byte, 1);
    for (int index = 0; index < SMALL; index++) {
      touch(busy[index], 1);
      touch(mixed[index], index % 4 == 0);
    }
    touch(large, LARGE / 4);
    touch(only_read, LARGE);
    touch(maps[1], 2 * MAPPED);
    touch(maps[2], MAPPED);
  } while (got < 0);
  for (int index = 0; got && index < SMALL; index++) {
    assert(malloc_usable_size(idle[index]) >= 100 && idle[index][99] == 1);
    mixed[index] = realloc(mixed[index], 300); // NOLINT(bugprone-suspicious-realloc-usage)
    assert(mixed[index] && mixed[index][101] == 1);
    free(idle[index]), free(busy[index]), free(mixed[index]);
  }
  return 0;
}
