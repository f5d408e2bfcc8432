// A fatal signal halts the other threads before the dump, and the core dump does not show that.
//
// RUN: %cc -O1 -g -w %s -o program
//
// The profile goes into a pipe that only another thread reads. That thread blocks all signals.
// RUN: halts() { MEMPROF_OPTIONS=log_path=stdout %status $2 timeout -s KILL 60 %run ./program $1 watched; }
// RUN: halts abort 134 & first=$! && { halts handled 134 & } && second=$! && halts term 143 && \
// RUN:   wait $first && wait $second
//
// A process that handles a raised SIGABRT continues, and so do its threads.
// RUN: MEMPROF_OPTIONS=log_path=raised/p %run ./program raised
//
// Each such end has a leak scan, in which the threads' blocks are reachable.
// RUN: for end in abort handled term fault overflow corrupt; do not --crash timeout -s KILL 60 memprof run -q -o $end -- ./program $end && \
// RUN:   memprof report $end --json | %json 'totals["lost"]' | grep -x 77 || exit 1; done
//
// RUN: mkdir dumped && cd dumped && ulimit -S -c hard && %status 139 memprof run -q -o out -- ../program fault
// RUN: if test $(ulimit -c) != 0 && grep -x 'core[^/]*' /proc/sys/kernel/core_pattern; then \
// RUN:   gdb -batch -ex 'thread apply all bt' ../program core* > stacks && grep 'in hold' stacks && \
// RUN:   not grep 'signal handler called' stacks; fi && rm -f core*

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

static pthread_barrier_t started;
static int ends[2];

static void *watch(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  pthread_barrier_wait(&started);
  char byte;
  if (read(ends[0], &byte, 1) == 1 && byte == 'x')
    return unused;
  kill(getpid(), SIGKILL);
}

static void *hold(void *unused) {
  void *block = KEEP(malloc(500));
  pthread_barrier_wait(&started);
  for (;; KEEP(block))
    pause();
}

// Makes many stacks, for a profile that is larger than the pipe.
NOINLINE static void branch(int depth) {
  if (depth)
    branch(depth - 1), branch(depth - 1);
  BLIP(1);
}

// It runs on a thread that then ends, so that no stack or register keeps a copy of the pointer.
static void *lose(void *unused) { return KEEP(malloc(77)), unused; }

NOINLINE static int descend(int depth) {
  volatile char room[1000] = {0};
  return depth ? descend(depth - 1) + room[0] : 0;
}

static void ignore(int number) {}

int main(int count, char **arguments) {
  pthread_t watcher, holder, loser;
  EXPECT(!pipe(ends) && !pthread_barrier_init(&started, NULL, 3));
  if (count > 2)
    dup2(ends[1], STDOUT_FILENO), branch(10);
  pthread_create(&watcher, NULL, watch, NULL);
  pthread_create(&holder, NULL, hold, NULL);
  pthread_barrier_wait(&started);
  EXPECT(!pthread_create(&loser, NULL, lose, NULL) && !pthread_join(loser, NULL));
  if (IS("handled") || IS("raised"))
    signal(SIGABRT, ignore);
  if (IS("abort") || IS("handled"))
    abort();
  if (IS("term"))
    raise(SIGTERM);
  if (IS("fault"))
    *KEEP((volatile int *)8) = 1;
  if (IS("overflow"))
    descend(-1);
  if (IS("corrupt")) {
    long *volatile block = malloc(2000), *volatile other = malloc(2000);
    block[-1] = -1;
    free(other), free(block), abort();
  }
  raise(SIGABRT);
  EXPECT(write(ends[1], "x", 1) == 1 && !pthread_join(watcher, NULL));
  EXPECT(!setuid(getuid())); // glibc's own use of the halting signal still works.
}
