// A pointer may have anything in its top byte, and memory may demand a tag of those who read it.
//
// RUN: %clang -O1 -pthread -mbranch-protection=standard %s -o linked
// RUN: clang-%{llvm} -g -O1 -pthread -mbranch-protection=standard %s -o plain
// RUN: lost() { memprof report $1 --by lost | FileCheck %s --check-prefix=LOST; }
// RUN: memprof run -q -o linked.out -- ./linked own && lost linked.out
// RUN: %sites count,accesses,stack linked.out/* | FileCheck %s
// RUN: memprof run -q -o plain.out -- ./plain && lost plain.out
// CHECK: <1201> count=1 accesses=10 stack=main<_start;
// LOST: Lost {{ *}}1.17 KiB in 1 block

#include "../Inputs/expect.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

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

// Where the processor can tag memory, a read through a plain pointer to this one is a fault.
NOINLINE static void keep_under_a_tag(void) {
  if (!(getauxval(AT_HWCAP2) & HWCAP2_MTE))
    return;
  EXPECT(!prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE | PR_MTE_TCF_SYNC, 0, 0, 0));
  char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_MTE, MAP_PRIVATE | MAP_ANON, -1, 0);
  void **place = (void **)(page + (5ul << 56));
  __asm__ volatile(".arch_extension memtag; stg %0, [%0]" : : "r"(place) : "memory");
  *place = malloc(1206);
}

int main(int count, char **arguments) {
  own_tag = IS("own") ? 0xa7ul << 56 : 0;
  char *block = tagged(malloc(1201));
  touch(block, 0, 10);
  free(block);
  kept = tagged(realloc(tagged(calloc(1, 20)), 1202));
  *(void **)kept = tagged(malloc(1204));
  keep_under_a_tag();

  static pthread_barrier_t ready;
  pthread_t thread;
  EXPECT(!pthread_barrier_init(&ready, NULL, 2) && !pthread_create(&thread, NULL, hold, &ready));
  pthread_barrier_wait(&ready);
  lose();
  return 0;
}
