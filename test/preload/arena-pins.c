// A few blocks that pin wide gaps are found in a thread's arena as in the main one, and also where
// glibc maps its main heap.
//
// RUN: %cc -O1 -w -fno-builtin %s -o program
// RUN: for tunables in glibc.malloc.hugetlb=0 glibc.malloc.hugetlb=2; do for where in main thread; do rm -rf out && \
// RUN:   GLIBC_TUNABLES=$tunables memprof run -q -o out -- ./program $where && memprof report out --json | %json \
// RUN:   '[(f["site"]["function"], "malloc_trim(0)" in f["text"]) for f in findings if f["kind"] == "fragmentation"]' \
// RUN:   | grep -Fx "[('session', True)]" || exit 1; done; done

#include "../Inputs/expect.h"

#include <pthread.h>

void *brief[10000], *kept[10];

NOINLINE static void *scratch(void) { return memset(malloc(2000), 1, 2000); }
NOINLINE static void session(void **place) { *place = memset(malloc(3000), 1, 3000); }

static void *work(void *unused) {
  for (int index = 0; index < 10000; index++) {
    brief[index] = scratch();
    if (index % 1000 == 999)
      session(&kept[index / 1000]);
  }
  for (int index = 0; index < 10000; index++)
    free(brief[index]);
  return unused;
}

int main(int count, char **arguments) {
  pthread_t thread;
  if (IS("main"))
    work(NULL);
  else
    EXPECT(!pthread_create(&thread, NULL, work, NULL) && !pthread_join(thread, NULL));
}
