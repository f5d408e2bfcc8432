// map_and_unmap ROUNDS COUNT SIZE TOUCHES
//
// Each round makes COUNT mappings, writes to each once if TOUCHES is 1, and unmaps them in a
// scattered order. Two call sites take turns, so that neighbours have different owners.

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MAP(size) mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

__attribute__((noinline)) static char *map_elsewhere(size_t size) {
  char *start = MAP(size);
  __asm__ volatile("" : "+r"(start));
  return start;
}

int main(int count, char **arguments) {
  enum { STRIDE = 7919 }; // A prime.
  if (count != 5)
    return 2;
  const long rounds = strtol(arguments[1], NULL, 10), mappings = strtol(arguments[2], NULL, 10);
  const size_t size = strtoul(arguments[3], NULL, 10);
  char **starts = calloc((size_t)mappings, sizeof *starts);
  long failures = 0;
  for (long round = 0; round < rounds; round++) {
    for (long index = 0; index < mappings; index++) {
      starts[index] = index % 2 ? map_elsewhere(size) : MAP(size);
      if (*arguments[4] == '1')
        *starts[index] = 1;
    }
    for (long index = 0; index < mappings; index++)
      failures += munmap(starts[index * STRIDE % mappings], size) != 0;
  }
  free(starts);
  printf("%ld failures\n", failures);
  return 0;
}
