// With many threads the peak is near the truth and at its time, counts are exact, memory is
// bounded, and names tell the threads apart.
//
// RUN: %cc -O1 -w %s -o program
// RUN: profile() { rm -rf out && memprof run -q -o out -- ./program "$@"; }
// RUN: holds() { memprof report out --json --top 0 "${@:2}" | %json "$1" | grep -x True; }
// RUN: profile crowd 300 60000 && holds '0.95 < site("hold", "peak")["peak"] / (300 * 60000) <= 1'
// RUN: profile crowd 8 20000 && holds '0.95 < site("hold", "peak")["peak"] / (8 * 20000) <= 1'
// RUN: profile early-peak && %python -c "import raw_profile, sys; (p,) = raw_profile.read(sys.argv[1]); \
// RUN:   assert p.run.duration - p.run.peak_time >= 300" out/*
//
// RUN: profile product && holds 'site("allocate_along")["allocations"] == 100 * 4096'
// RUN: %python -c "import raw_profile, sys; assert len(raw_profile.read(sys.argv[1])[0].blocks) > 4096" out/*
// RUN: %run ./program turnover
// RUN: MEMPROF_OPTIONS=stack_limit=100 profile product && holds 'totals["allocations"] // 1000 == 409'
// RUN: memprof report --full out | grep stack_limit
// RUN: %python -c "import raw_profile, sys; assert len(raw_profile.read(sys.argv[1])[0].blocks) < 150" out/*
//
// RUN: profile named && memprof merge out -o merged
// RUN: memprof report --full out | FileCheck %s
// CHECK: By thread 293 KiB in 1 allocation by worker (tid
// CHECK-NEXT: 195 KiB in 1 allocation by worker (tid
// RUN: for input in out merged; do memprof report $input --group thread --by leaked --json \
// RUN:   | %json '[(s["thread"], s["leaked"]) for s in rankings["leaked"][:3]]' \
// RUN:   | grep -F "[('worker', 500000), ('a-very-long-nam', 100000), ('renamed', 50000)]" || exit 1; done
// RUN: holds 'totals["leaked"] == 600000' --thread 'work*' --thread a-very-long-name-indeed
// RUN: memprof check out --thread renamed --leaked 50000 && %status 1 memprof check out --thread worker --leaked 50000
// RUN: %status 2 memprof check out --thread nobody --leaked 0
// RUN: memprof export out --thread renamed --format folded --by leaked -o - | grep -c . | grep -x 1
// RUN: memprof export out --thread renamed --format massif -o - | grep mem_heap_B | tail -1 | grep -x mem_heap_B=50000
// RUN: profile many-names && holds 'totals["allocations"] >= 1000 and len(rankings["bytes"]) <= 256' --group thread
// RUN: memprof check out --thread name-1 --peak 1G --allow-incomplete | grep "^ok?.*any thread's"

#define _GNU_SOURCE
#include "../Inputs/expect.h"
#include "../Inputs/stacks.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_barrier_t all;
static pthread_t threads[300];

static void run_together(int count, void *(*work)(void *), size_t argument) {
  pthread_barrier_init(&all, NULL, count);
  for (int index = 0; index < count; index++)
    EXPECT(!pthread_create(&threads[index], NULL, work, (void *)argument));
  for (int index = 0; index < count; index++)
    pthread_join(threads[index], NULL);
}

static void *hold(void *size) {
  void *block = KEEP(malloc((size_t)size));
  pthread_barrier_wait(&all);
  free(block);
  return NULL;
}

static void *walk_all(void *unused) {
  for (unsigned path = 0; path < 4096; path++)
    free(allocate_along(path, 12, 33));
  if (pthread_barrier_wait(&all))
    EXPECT(resident_mib() < 40);
  pthread_barrier_wait(&all);
  return unused;
}

static pthread_key_t key;
static void allocate_in_last_round(void *round) {
  if ((size_t)round < 4)
    pthread_setspecific(key, (char *)round + 1);
  else
    BLIP(35);
}

static void *arm_key(void *first_round) {
  pthread_setspecific(key, first_round);
  return NULL;
}

static void *leak_by_name(void *size) {
  pthread_setname_np(pthread_self(), (size_t)size > 100000 ? "worker" : "first");
  if ((size_t)size == 100000)
    prctl(PR_SET_NAME, "a-very-long-name-indeed");
  for (size_t bytes = (size_t)size;; bytes = 50000) {
    KEEP(malloc(bytes));
    if (bytes != 100000)
      return NULL;
    pthread_setname_np(pthread_self(), "renamed");
  }
}

int main(int count, char **arguments) {
  if (IS("crowd"))
    run_together(atoi(arguments[2]), hold, atoi(arguments[3]));
  if (IS("early-peak"))
    run_together(2, hold, 5000000), usleep(400000), run_together(2, hold, 100);
  if (IS("product"))
    run_together(100, walk_all, 0);
  pthread_key_create(&key, allocate_in_last_round);
  for (int round = 0; IS("turnover") && round < 3000; round++)
    run_together(1, round % 2 ? arm_key : hold, 1), EXPECT(resident_mib() < 20);
  for (size_t size = 100000; IS("named") && size <= 300000; size += 100000)
    run_together(1, leak_by_name, size);
  for (int number = 0; IS("many-names") && number < 1000; number++) {
    char name[16];
    snprintf(name, sizeof name, "name-%d", number);
    pthread_setname_np(pthread_self(), name), BLIP(37);
  }
  return 0;
}
