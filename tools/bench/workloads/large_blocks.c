// Blocks from 4 KiB to 4 MiB that are used sparsely, and buffers that grow by realloc.

#include "random.h"

#include <stdio.h>
#include <stdlib.h>

enum { KEPT = 32 };

static long grow(size_t final_size, size_t step) {
  char *buffer = NULL;
  for (size_t size = step; size <= final_size; size += step) {
    char *grown = realloc(buffer, size);
    if (!grown)
      abort();
    buffer = grown;
    for (size_t offset = size - step; offset < size; offset += 64)
      buffer[offset] = 1;
  }
  long first = buffer ? buffer[0] : 0;
  free(buffer);
  return first;
}

int main(void) {
  static volatile char *kept[KEPT];
  uint64_t state = 1;
  long total = 0;
  for (int round = 0; round < 12000; round++) {
    size_t size = (size_t)4096 << next_random(&state) % 10;
    size += next_random(&state) % size;
    free((void *)kept[round % KEPT]);
    volatile char *block = kept[round % KEPT] = malloc(size);
    for (size_t offset = 0; offset < size; offset += 1024)
      block[offset] = 1;
    total += block[0];
    if (round % 400 == 0)
      total += grow(1 << 21, 1 << 13) + grow(1 << 16, 1 << 7);
  }
  printf("%ld\n", total);
  return 0;
}
