// Memory stays flat over many threads and falls when a large heap is freed, by whichever thread.
// The runtime's mappings have names, and the shadow stays out of core dumps.
//
// RUN: %clang -O1 -pthread %s -o program && ./program
// RUN: %sites count memprof.profraw.* | grep "<2003> count=10000"
// RUN: MEMPROF_OPTIONS=decorate_proc_maps=1 ./program maps | FileCheck %s
// CHECK: memprof shadow
// CHECK-NOT: VmFlags
// CHECK: VmFlags: {{.*}} dd

#include "../Inputs/expect.h"

#include <pthread.h>

enum { BLOCKS = 2000000 };
static void *chain;

static void *blip(void *unused) {
  BLIP(2003);
  return unused;
}

static void *fill(void *unused) {
  for (int index = 0; index < BLOCKS; index++) {
    void **block = malloc(index % 1000 ? 100 : 100000);
    *block = chain;
    chain = block;
  }
  return unused;
}

static void *drain(void *unused) {
  for (void **block; (block = chain); free(block))
    chain = *block;
  return unused;
}

static void on_thread(void *(*function)(void *)) {
  pthread_t thread;
  EXPECT(!pthread_create(&thread, NULL, function, NULL) && !pthread_join(thread, NULL));
}

int main(int count, char **arguments) {
  if (IS("maps")) {
    FILE *maps = fopen("/proc/self/smaps", "r");
    for (char line[500]; maps && fgets(line, sizeof line, maps);)
      fputs(line, stdout);
    return 0;
  }
  long before = resident_mib();
  for (int index = 0; index < 10000; index++)
    on_thread(blip);
  EXPECT(resident_mib() <= before + 1);

  on_thread(fill);
  EXPECT(resident_mib() > before + 250);
  drain(NULL);
  EXPECT(resident_mib() < before + 25);
  return 0;
}
