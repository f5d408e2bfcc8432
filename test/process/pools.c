// A program reports its own pools, through the header or heaptrack's functions.
//
// RUN: %cc -O2 -g -Wall -Wextra -Werror -I %source/include %s -o program
// RUN: memprof run -q -o out -- ./program && MEMPROF_OPTIONS=log_path=alone/p:sample_interval=99999 %run ./program
// RUN: memprof merge out -o merged && memprof merge out alone -o twice
// RUN: figures() { memprof report "$@" --json | %json \
// RUN:   '[totals[name] for name in "peak leaked allocations bytes temporary regrown_blocks accesses mapped".split()]'; }
// RUN: for input in out alone merged; do \
// RUN:   figures $input --pool nodes | grep -Fx "[4501, 1100, 37, 5100, 3, 1, None, None]" && \
// RUN:   figures $input --pool heaptrack | grep -Fx "[70, 70, 3, 150, 2, 1, None, None]" && \
// RUN:   figures $input --pool shared --thread worker | grep -F ", 0, 400000, 3200000," || exit 1; done
// RUN: figures twice --pool nodes | grep -F "[9002, 2200, 74,"
//
// RUN: memprof report --full out | FileCheck %s
// CHECK: Pools nodes: peak 4.40 KiB, 37 allocations, 1.07 KiB still live
// CHECK: Note: 1 call to pools could not be recorded
// CHECK: Note: 4 calls to the pool wrong\x1b had an unknown or repeated address
// RUN: memprof report out --pool nodes --by leaked | FileCheck %s --check-prefix=POOL
// POOL: Pool nodes
// POOL: 1000 B {{.*}} fill at {{.*}} (10 blocks)
// POOL-NEXT: from main
// RUN: memprof check out --pool nodes --leaked 1100 && %status 1 memprof check out --pool nodes --leaked fill=999
// RUN: %status 2 memprof check out --pool $'wrong\e' --peak 1G
// RUN: %status 2 memprof report out --pool other 2>&1 | grep "no pool is named 'other'; choose from nodes"
// RUN: memprof diff out twice --pool nodes --by peak | grep "+2.93 KiB .*fill"
// RUN: for format in html pprof callgrind massif folded; do memprof export out --pool nodes --format $format -o $format || exit 1; done
// RUN: grep "main;fill " folded && grep -x mem_heap_B=4501 massif
//
// The compiler sees only malloc's blocks.
// RUN: %sites count out/* > counts && not grep '<100>' counts
//
// It is exact after SIGKILL, and a child starts empty.
// RUN: %status 137 memprof run -q -o killed -- ./program killed && figures killed --pool nodes | grep -F "[4501, 1100, 37,"
// RUN: memprof run -q -o forked -- ./program fork && figures forked --pool nodes | grep -F "[4508, 1107, 38,"
// RUN: memprof check forked --pool nodes --peak 1G

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <memprof/pool.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((weak)) void heaptrack_malloc(void *block, size_t size);
__attribute__((weak)) void heaptrack_realloc(void *old, size_t size, void *block);
__attribute__((weak)) void heaptrack_free(void *block);

#define AT(number) ((char *)(size_t)(4096 + (number)))

NOINLINE static void fill(struct memprof_pool *pool, int count) {
  for (int index = 0; index < count; index++)
    memprof_pool_allocated(pool, AT(100 * index), 100);
}

static void *work(void *start) {
  static struct memprof_pool shared = MEMPROF_POOL("shared");
  pthread_setname_np(pthread_self(), "worker");
  for (int index = 0; index < 100000 + 50; index++) {
    if (index < 100000)
      memprof_pool_allocated(&shared, (char *)start + 8 * index, 8);
    if (index >= 50)
      memprof_pool_freed(&shared, (char *)start + 8 * (index - 50));
  }
  return NULL;
}

static void misuse(void) {
  struct memprof_pool wrong = MEMPROF_POOL("wrong\33"), nameless = MEMPROF_POOL(NULL);
  memprof_pool_freed(&wrong, AT(0));
  memprof_pool_allocated(&wrong, AT(0), 1);
  memprof_pool_allocated(&wrong, AT(0), 1);
  memprof_pool_resized(&wrong, AT(1), AT(2), 1);
  memprof_pool_allocated(&wrong, AT(3), (size_t)-1);
  memprof_pool_allocated(&wrong, NULL, 1);
  memprof_pool_allocated(&nameless, AT(0), 1);
}

int main(int count, char **arguments) {
  struct memprof_pool first = MEMPROF_POOL("nodes"), second = MEMPROF_POOL("nodes");
  pthread_t threads[4];
  BLIP(5);
  fill(&first, 20);
  fill(&second, 10);
  memprof_pool_allocated(&first, AT(5000), 200);
  memprof_pool_resized(&first, AT(5000), AT(6000), 1500);
  struct memprof_pool moved = first;
  memprof_pool_allocated(&second, AT(7000), 0);
  memprof_pool_freed(&second, AT(7000));
  memprof_pool_cleared(&moved);
  for (int index = 0; index < 3; index++)
    memprof_pool_allocated(&moved, AT(index), 100 - !index);
  memprof_pool_cleared(&moved);
  memprof_pool_allocated(&moved, AT(0), 100);

  heaptrack_malloc(AT(0), 50);
  heaptrack_free(AT(0));
  heaptrack_malloc(AT(0), 30);
  heaptrack_realloc(AT(0), 999, NULL);
  heaptrack_realloc(AT(0), 70, AT(64));

  for (size_t index = 0; index < 4; index++)
    pthread_create(&threads[index], NULL, work, AT(index << 24));
  for (size_t index = 0; index < 4; index++)
    pthread_join(threads[index], NULL);
  misuse();
  if (IS("killed"))
    raise(SIGKILL);
  if (IS("fork") && !fork()) {
    memprof_pool_freed(&second, AT(0));
    memprof_pool_allocated(&second, AT(0), 7);
  }
  wait(NULL);
  return 0;
}
