// A thread that takes its state after its last key destructor does not keep it for good.
//
// RUN: %cc -O1 -w %s -o program && memprof run -q -o out -- ./program
// RUN: %sites count,live_blocks out/* | grep "<2101> count=600 live_blocks=0;"
// RUN: MEMPROF_OPTIONS=log_path=alone/p %run ./program

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>

enum { THREADS = 600, WARM_UP = 100, STACK_SIZE = 256 << 10 };

static pthread_key_t key;

static void allocate_in_last_round(void *round) {
  if ((long)round < PTHREAD_DESTRUCTOR_ITERATIONS)
    pthread_setspecific(key, (char *)round + 1);
  else
    BLIP(2101);
}

static void *work(void *unused) { return pthread_setspecific(key, (void *)1), unused; }

static long mapped_mib(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  EXPECT(file && fscanf(file, "%ld", &pages) == 1 && !fclose(file));
  return pages * PAGE >> 20;
}

// No two threads have the same stack. Each is then made inaccessible, or cleared.
int main(void) {
  char *stacks = mmap(NULL, (size_t)THREADS * STACK_SIZE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  long before = 0;
  EXPECT(stacks != MAP_FAILED && !pthread_key_create(&key, allocate_in_last_round));
  for (int index = 0; index < THREADS; index++) {
    char *stack = stacks + (size_t)index * STACK_SIZE;
    pthread_attr_t kind;
    pthread_t thread;
    EXPECT(!pthread_attr_init(&kind) && !pthread_attr_setstack(&kind, stack, STACK_SIZE));
    EXPECT(!pthread_create(&thread, &kind, work, NULL) && !pthread_join(thread, NULL));
    EXPECT(mmap(stack, STACK_SIZE, index % 2 ? PROT_NONE : PROT_READ,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == stack);
    if (index == WARM_UP)
      before = mapped_mib();
  }
  EXPECT(mapped_mib() - before <= 2);
}
