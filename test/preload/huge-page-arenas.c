// With glibc.malloc.hugetlb=2, a thread's heaps are smaller, and the main thread's heap is mapped.
// The pointers in their free chunks hide no leak, and the blocks of both count as resident heap.
//
// RUN: %cc -O1 -w -fno-builtin %s -o program
// RUN: holds() { memprof report out --json | %json "(lambda r: $1 or (r, totals))(run['resident'])" | tee /dev/stderr | grep -x True; }
// RUN: export GLIBC_TUNABLES=glibc.malloc.hugetlb=2
// RUN: for where in thread main; do rm -rf out && memprof run -q -o out -- ./program $where && \
// RUN:   holds "totals['lost'] == 200000 and 18 <= mib(r['heap']) <= 20 and mib(r['other']) == 0" || exit 1; done

#include "../Inputs/expect.h"

#include <pthread.h>

void **nodes[20000];

// Frees 100 nodes, but not what they own.
NOINLINE static void *work(void *unused) {
  for (int index = 0; index < 20000; index++)
    nodes[index] = memset(malloc(1000), 1, 1000);
  for (int index = 0; index < 100; index++)
    nodes[199 * index][10] = malloc(2000);
  for (int index = 0; index < 100; index++)
    free(nodes[199 * index]), nodes[199 * index] = NULL;
  return unused;
}

int main(int count, char **arguments) {
  pthread_t thread;
  if (IS("main"))
    work(NULL);
  else
    EXPECT(!pthread_create(&thread, NULL, work, NULL) && !pthread_join(thread, NULL));
}
