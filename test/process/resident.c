// The parts of the resident memory add up, and each has what was planted in it.
//
// RUN: %cc -O1 -w %s -o program && options=
// RUN: collected() { rm -rf out; memprof run -q -o out -- ./program "$@"; }
// RUN: alone() { rm -rf out; MEMPROF_OPTIONS=log_path=out/p:$options %run ./program "$@"; }
// RUN: holds() { memprof report out --json | %json "(lambda r: $1 or r)(run['resident'])" | tee /dev/stderr | grep -x True; }
// RUN: planted() { holds "[mib(r[p]) for p in 'heap stacks static other mappings'.split()] == [$1]"; }
//
// RUN: for how in collected alone; do $how all && planted 46,6,10,3,0 && \
// RUN:   holds "r['total'] == sum(r[p] for p in 'heap allocator mappings files stacks static other'.split())" && \
// RUN:   holds "abs(r['total'] + r['profiler'] - run['peak_rss']) < 2 << 20 and not r['may_be_higher']" || exit 1; done
// RUN: options=sample_interval=4096:use_madv_dontdump=0 alone all && holds "abs(mib(r['heap']) - 46) <= 1 and mib(r['other']) == 3"
// RUN: options=decorate_proc_maps=1 alone all && planted 46,6,10,3,0
//
// The peak is before the blocks are freed, whether the allocator gives them back or not.
// RUN: for how in collected alone; do for size in 1000 100000 30000000; do $how freed $size && \
// RUN:   holds "28 <= mib(r['heap']) <= 29" || exit 1; done; done
//
// Blocks that are kept out of core dumps are not ours, and the main thread need not outlive others.
// RUN: for how in collected alone; do $how undumped && holds "mib(r['heap']) == 49" || exit 1; done
// RUN: collected last-thread && holds "mib(r['heap']) == 29 and not r['may_be_higher']"
//
// A child has its parent's blocks, until it frees them.
// RUN: collected fork && rm $(ls -v out/* | head -1) && \
// RUN:   holds "[mib(r[p]) for p in 'heap stacks other mappings'.split()] == [12, 0, 0, 40] and r['static'] < 1 << 20"
// RUN: options=sample_interval=4096 alone fork && rm $(ls -v out/* | head -1) && holds "11 <= mib(r['heap']) <= 13"
//
// After SIGKILL there is the collector's last RSS sample. A peak that was missed passes no gate.
// RUN: { collected killed || test $? = 137; } && holds "r['heap'] > 25 << 20" && %status 2 memprof check out --resident 1G
// RUN: alone unseen && holds "r['may_be_higher']" && %status 2 memprof check out --resident 1G
// RUN: memprof report --full out | grep "may have been higher"
// RUN: memprof check out --peak 1G > verdict && test "$(grep -c "may have been higher" verdict)" = 0

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1L << 20)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

static char zeroed[16 * MIB];
static void *blocks[30000];
static pthread_barrier_t all_there;

static char *fill(char *start, long size) {
  for (long offset = 0; offset < size; offset += 2048)
    ((volatile char *)start)[offset] = 1;
  return start;
}

static char *unseen_call(long number, void *start, long size) {
  return (char *)bare_call(number, (long)start, size, 3, PRIVATE, -1);
}

static void allocate(long total, long size) {
  for (long index = 0; index < total / size; index++)
    blocks[index] = fill(malloc(size), size);
}

static void *work(void *unused) {
  char frame[3 * MIB];
  KEEP(fill(frame, sizeof frame));
  for (int index = 0; index < 4096; index++)
    KEEP(fill(malloc(1024), 1024));
  pthread_barrier_wait(&all_there);
  for (;;)
    pause();
  return unused;
}

static void plant_all(void) {
  pthread_barrier_init(&all_there, NULL, 3);
  fill(unseen_call(SYS_mmap, NULL, 3 * MIB), 3 * MIB);
  allocate(10 * MIB, 1024);
  KEEP(fill(calloc(500, MIB), 20 * MIB));
  KEEP(fill(realloc(fill(malloc(MIB), MIB), 100 * MIB), 8 * MIB));
  fill(zeroed, 10 * MIB);
  for (int index = 0; index < 2; index++)
    pthread_create(&(pthread_t){0}, NULL, work, NULL);
  pthread_barrier_wait(&all_there);
}

static void *outlive(void *first) {
  pthread_join((pthread_t)first, NULL);
  allocate(30000000, 1000);
  exit(0);
}

int main(int count, char **arguments) {
  BLIP(1);
  if (IS("all"))
    plant_all();
  if (IS("freed") || IS("killed") || IS("fork") || IS("undumped"))
    allocate(30000000, count > 2 ? atol(arguments[2]) : 1000);
  for (int index = 0; IS("freed") && index < 30000; index++)
    free(blocks[index]);
  if (IS("undumped")) {
    madvise((void *)((long)blocks[1000] & -PAGE), 10 * MIB, MADV_DONTDUMP);
    madvise(fill(aligned_alloc(PAGE, 20 * MIB), 20 * MIB), 20 * MIB, MADV_DONTDUMP);
  }
  if (IS("last-thread"))
    pthread_create(&(pthread_t){0}, NULL, outlive, (void *)pthread_self()), pthread_exit(NULL);
  if (IS("killed"))
    sleep(2), raise(SIGKILL);
  if (IS("unseen"))
    unseen_call(SYS_munmap, fill(unseen_call(SYS_mmap, NULL, 30 * MIB), 30 * MIB), 30 * MIB);
  if (IS("fork") && !fork()) {
    for (int index = 0; index < 30000 - 12 * MIB / 1000; index++)
      free(blocks[index]);
    BLIP(1);
    KEEP(mmap(NULL, 40 * MIB, PROT_READ | PROT_WRITE, PRIVATE | MAP_POPULATE, -1, 0));
  }
  wait(NULL);
  return 0;
}
