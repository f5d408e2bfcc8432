// Threads are left with stale addresses of large blocks, and with the heap's start address, which
// malloc and free load. Neither may make a lost block look reachable. Here a global has them.
//
// RUN: %cc -O2 -g -Wl,-z,now %s -o program
// RUN: lost() { memprof report $1 --json | %json 'totals["lost"]'; }
// RUN: memprof run -q -o reused -- ./program reused && lost reused | grep -x 77
// RUN: memprof run -q -o first -- ./program first && lost first | grep -x 777777

#include "../Inputs/expect.h"

#include <stdint.h>

static void *volatile stale;

NOINLINE static void scrub(void) {
  char space[1 << 14];
  memset(KEEP(&space[0]), 0, sizeof space);
  CLEAR_SCRATCH_REGISTERS();
}

NOINLINE static void lose(size_t size) { (void)KEEP(!KEEP(calloc(1, size))); }

// Returns the start of the mapping that has the heap. The FILE is itself a block.
NOINLINE static void *heap_start(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  uintptr_t start = 0, end = 0;
  while ((uintptr_t)maps - start >= end - start)
    EXPECT(fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2);
  fclose(maps);
  return (void *)start;
}

int main(int count, char **arguments) {
  if (IS("reused"))
    free(stale = malloc(100000)), lose(77);
  else
    lose(777777), stale = heap_start();
  scrub();
}
