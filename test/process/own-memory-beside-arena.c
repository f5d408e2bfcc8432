// jemalloc and mimalloc map memory as glibc maps an arena, and the runtime's own mappings may come to
// lie right after it. They are no roots: they point to every block, and some are unmapped during the
// search. Holes of many sizes draw each of them there in turn.
//
// RUN: %cc -O1 -g %s -o program
// RUN: for rest in reserved writable; do for kib in $(seq 44 4 72) 124 132 256; do \
// RUN:   memprof run -q -o $rest$kib -- ./program $kib $rest && \
// RUN:   memprof report $rest$kib --json | %json 'totals["lost"]' | grep -x 100000 || exit 1; done; done

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ARENA_SIZE = 64 << 20 };

static void *volatile sink;

static char *reserve(size_t size) {
  return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

__attribute__((noinline)) static void lose(void) {
  for (int count = 0; count < 100; count++)
    sink = malloc(1000);
  sink = NULL;
}

int main(int argc, char **argv) {
  const size_t page = getpagesize();
  lose();
  char *area = reserve(3 * ARENA_SIZE);
  if (argc != 3 || area == MAP_FAILED)
    return 1;
  // The hole will be the highest free place, where the kernel puts the next mapping.
  for (char *filler; (filler = reserve(page)) > area;)
    if (filler == MAP_FAILED)
      return 1;
  char *start = (char *)(((uintptr_t)area + ARENA_SIZE) & -(uintptr_t)ARENA_SIZE);
  return mprotect(start, strcmp(argv[2], "writable") ? page : ARENA_SIZE, PROT_READ | PROT_WRITE) ||
         munmap(start + page, atoi(argv[1]) * 1024);
}
