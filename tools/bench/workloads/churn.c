// churn THREADS OPERATIONS STACKS LIVE
//
// Each thread replaces one of its LIVE blocks at random, OPERATIONS times, allocating through one
// of STACKS call paths chosen at random. A path is at least twelve calls deep.

#include "random.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

// Used to measure the cost of the hint library.
#ifdef THROUGH_NEW
void *_Znam(size_t size), *_Znam12__hot_cold_t(size_t size, unsigned char hint),
    _ZdaPv(void *block);
#define ALLOCATE(size) (THROUGH_NEW ? _Znam12__hot_cold_t(size, THROUGH_NEW) : _Znam(size))
#define RELEASE _ZdaPv
#else
#define ALLOCATE malloc
#define RELEASE free
#endif

static long operations, stacks, live;
static int depth = 12;

__attribute__((noinline)) static char *descend(int levels, uint32_t path, size_t size) {
  char *block;
  if (!levels) {
    block = ALLOCATE(size);
    block[0] = 1;
  } else if (path & 1) {
    block = descend(levels - 1, path >> 1, size);
    __asm__ volatile("# left" : "+r"(block));
  } else {
    __asm__ volatile("# before" : "+r"(size));
    block = descend(levels - 1, path >> 1, size);
    __asm__ volatile("# right" : "+r"(block));
  }
  return block;
}

static void *work(void *seed) {
  uint64_t state = (uintptr_t)seed;
  uintptr_t sum = 0;
  char **blocks = calloc((size_t)live, sizeof *blocks);
  for (long operation = 0; operation < operations; operation++) {
    char **place = &blocks[operation < live ? operation : next_random(&state) % live];
    sum += *place ? (uintptr_t)**place : 0;
    RELEASE(*place);
    *place = descend(depth, next_random(&state) % (uint32_t)stacks, 16 + next_random(&state) % 240);
  }
  for (long index = 0; index < live; index += 2) // The other half stays live at exit.
    RELEASE(blocks[index]);
  free(blocks);
  return (void *)sum;
}

int main(int count, char **arguments) {
  if (count != 5)
    return 2;
  long threads = strtol(arguments[1], NULL, 10);
  operations = strtol(arguments[2], NULL, 10);
  stacks = strtol(arguments[3], NULL, 10);
  live = strtol(arguments[4], NULL, 10);
  while (stacks > 1L << depth)
    depth++;
  pthread_t *workers = calloc((size_t)threads, sizeof *workers);
  for (long index = 0; index < threads; index++)
    pthread_create(&workers[index], NULL, work, (void *)(index + 1));
  uintptr_t total = 0;
  for (long index = 0; index < threads; index++) {
    void *sum;
    pthread_join(workers[index], &sum);
    total += (uintptr_t)sum;
  }
  free(workers);
  printf("%lu\n", total);
  return 0;
}
