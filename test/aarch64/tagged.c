// A pointer may have anything in its top byte, whether the program or the allocator put it there.
//
// RUN: %clang -O1 -pthread -mbranch-protection=standard %s -o linked
// RUN: clang-%{llvm} -g -O1 -pthread -mbranch-protection=standard %s -o plain
// RUN: lost() { memprof report $1 --by lost | FileCheck %s --check-prefix=LOST; }
// RUN: memprof run -q -o linked.out -- ./linked own && lost linked.out
// RUN: %sites count,accesses,stack linked.out/* | FileCheck %s
// CHECK: <1201> count=1 accesses=10 stack=main<_start;
// LOST: Lost {{ *}}1.17 KiB in 1 block
//
// This has no effect on a processor that cannot tag memory.
// RUN: memprof run -q -o plain.out -- env GLIBC_TUNABLES=glibc.mem.tagging=3 ./plain && lost plain.out

#include "../Inputs/expect.h"

#include <pthread.h>
#include <sys/auxv.h>

static void *volatile kept;
static unsigned long own_tag;

static char *tagged(void *block) { return KEEP((char *)((unsigned long)block | own_tag)); }

static void *hold(void *ready) {
  char *volatile block = tagged(malloc(1205));
  for (pthread_barrier_wait(ready); block;)
    pause();
  return NULL;
}

NOINLINE static void lose(void) { KEEP(malloc(1203)); }

int main(int count, char **arguments) {
  enum { HAS_MEMORY_TAGS = 1 << 18 };
  own_tag = IS("own") ? 0xa7ul << 56 : 0;
  char *block = tagged(malloc(1201));
  touch(block, 0, 10);
  free(block);
  kept = tagged(realloc(tagged(calloc(1, 20)), 1202));
  *(void **)kept = tagged(malloc(1204));
  unsigned long tags = 0;
  for (int round = 0; round < 100; round++)
    block = malloc(100), tags |= (unsigned long)KEEP(block) >> 56, free(block);
  EXPECT(own_tag || !tags == !(getauxval(AT_HWCAP2) & HAS_MEMORY_TAGS));

  static pthread_barrier_t ready;
  pthread_t thread;
  EXPECT(!pthread_barrier_init(&ready, NULL, 2) && !pthread_create(&thread, NULL, hold, &ready));
  pthread_barrier_wait(&ready);
  lose();
  return 0;
}
