// Dumps leave the program its time, and lose nothing to signals or to a namesake.
//
// RUN: %cc -O1 -w %s -o program
//
// While a dump is stuck writing, other threads allocate, and SIGTERM ends the process.
// RUN: mkfifo pipe && MEMPROF_OPTIONS=log_path=stdout %status 143 %run timeout -s KILL 60 ./program stuck 1<> pipe
//
// RUN: for try in 1 2 3 4 5; do rm -rf out && MEMPROF_OPTIONS=log_path=out/p %status 143 %run ./program twice && \
// RUN:   %sites count out/* | grep "<2201> count=1;" || exit 1; done
//
// RUN: rm -rf out && for round in 1 2 3; do MEMPROF_OPTIONS=log_path=out/p unshare -Urpf %run ./program & done; wait
// RUN: test $(ls out | wc -l) = 3 && %sites count out/* | grep "<2201> count=3;"
//
// A dump shows one instant, though it reads two stacks far apart.
// RUN: MEMPROF_OPTIONS=log_path=stdout %run ./program in-step > stream
// RUN: %python -c "import raw_profile; counts = [[b.count for b in p.blocks.values() if b.max_size in (41, 42)] \
// RUN:   for p in raw_profile.read('stream')]; assert len(counts) == 6 and all(abs(a - b) <= 1 for a, b in counts), counts"
//
// The tool takes timed snapshots of a process that does nothing, sampled or not.
// RUN: MEMPROF_OPTIONS=dump_interval=1 memprof run -q -o . -- ./program idle
// RUN: MEMPROF_OPTIONS=dump_interval=1:sample_interval=100 memprof run -q -o . -- ./program idle
// RUN: MEMPROF_OPTIONS=dump_interval=1:sample_interval=10000000 %run ./program trickle

#define _GNU_SOURCE
#include "../Inputs/expect.h"
#include "../Inputs/stacks.h"

#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void *dump(void *unused) {
  __memprof_profile_dump();
  return unused;
}

static void *terminate_often(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  for (;;)
    kill(getpid(), SIGTERM);
  return unused;
}

static volatile long steps;

static void *keep_in_step(void *unused) {
  for (volatile unsigned path = 0;; steps++) {
    BLIP(41);
    for (; path < 4096; path++)
      allocate_along(path, 12, 8);
    BLIP(42);
  }
  return unused;
}

static void ignore(int number) { (void)number; }

int main(int count, char **arguments) {
  pthread_t thread;
  char path[64];
  snprintf(path, sizeof path, "memprof.profraw.%d", getpid());
  KEEP(malloc(2201));
  if (IS("stuck")) {
    for (unsigned path = 0; path < 4096; path++)
      allocate_along(path, 12, 8);
    pthread_create(&thread, NULL, dump, NULL);
    for (int waiting = 0; !waiting; usleep(1000))
      ioctl(1, FIONREAD, &waiting);
    BLIP(1), raise(SIGTERM);
  }
  if (IS("in-step"))
    pthread_create(&thread, NULL, keep_in_step, NULL);
  for (int round = 0; IS("in-step") && round < 5; round++) {
    for (const long seen = steps; steps < seen + 1000;) {
    }
    dump(NULL);
  }
  if (IS("twice")) {
    sysv_signal(SIGTERM, ignore);
    pthread_create(&thread, NULL, terminate_often, NULL), pthread_join(thread, NULL);
  }
  if (IS("trickle"))
    KEEP(malloc(200000000));
  for (int step = 0; (IS("idle") || IS("trickle")) && access(path, F_OK); step++, usleep(1000)) {
    EXPECT(step < 30000);
    for (int block = 0; IS("trickle") && block < 10; block++)
      BLIP(16);
  }
  return 0;
}
