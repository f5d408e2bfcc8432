// A leak scan cuts no other thread's system call short. At exit, no thread runs after the scan.
//
// RUN: %cc -O2 -g -w %s -o program
// RUN: lost() { memprof report $1 --json | %json 'totals["lost"]' notes; }
// RUN: for end in return _exit quick_exit; do memprof run -q -o $end -- ./program $end > said && \
// RUN:   lost $end | grep -x 77 || exit 1; done
// RUN: MEMPROF_OPTIONS=log_path=alone/p:detect_leaks=1 %run ./program return > said && grep -x flushed said
//
// A thread that sees the helper was released after the scan.
// RUN: for end in return _exit quick_exit; do memprof run -q -o watched -- ./program $end watched > said || exit 1; done
//
// The flush at exit waits for a lock that a stopped thread holds, and for a reader of its output.
// RUN: timeout 60 memprof run -q -o locked -- ./program return locked > said && grep -x flushed said
//
// A process that keeps running gets no leak figures, rather than a call cut short.
// RUN: for call in 0 1 2 3 4 5 6 7; do MEMPROF_OPTIONS=dump_signal=USR2:dump_at_exit=0:detect_leaks=1:log_path=dump$call/p \
// RUN:   %run ./program dump $call > said && lost dump$call | grep "no 'lost' figure: .*system call" || exit 1; done

#define _GNU_SOURCE
#include "../Inputs/expect.h"
#include "../Inputs/waits.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

static volatile int has_begun_exit;

static void start(void *(*function)(void *), void *argument) {
  pthread_t thread;
  EXPECT(!pthread_create(&thread, NULL, function, argument));
}

// This thread never sleeps, so only a stop counts as a voluntary switch.
static void *notice_stop(void *unused) {
  struct rusage before, now;
  while (!has_begun_exit)
    getrusage(RUSAGE_THREAD, &before);
  do
    getrusage(RUSAGE_THREAD, &now);
  while (now.ru_nvcsw == before.ru_nvcsw);
  syscall(SYS_exit_group, 8);
  return unused;
}

static ssize_t write_slowly(void *cookie, const char *bytes, size_t size) {
  usleep(300000);
  return size;
}

// fflush(NULL) holds the lock on the list of streams.
static void *hold_list_of_streams(void *unused) {
  fputc('x', fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_slowly}));
  fflush(NULL);
  return unused;
}

__attribute__((noinline)) static void lose(void) {
  *(volatile char *)malloc(77) = 1;
  memset(KEEP(__builtin_alloca(4096)), 0, 4096);
}

int main(int count, char **arguments) {
  const char *end = arguments[1], *option = count > 2 ? arguments[2] : "";
  for (size_t index = 0; index < sizeof all_waits / sizeof *all_waits; index++)
    if (strcmp(end, "dump") || index == atoi(option))
      start(wait_in_call, all_waits[index]);
  // Before glibc 2.34, libpthread starts before the runtime, which then has no last exit handler.
  if (!strcmp(option, "watched") && (__GLIBC_PREREQ(2, 34) || !strcmp(end, "_exit")))
    start(notice_stop, NULL);
  if (!strcmp(option, "locked"))
    start(hold_list_of_streams, NULL);
  lose();
  usleep(100000);
  puts("flushed");
  has_begun_exit = 1;
  if (!strcmp(end, "dump"))
    raise(SIGUSR2), usleep(50000);
  if (!strcmp(end, "_exit"))
    _exit(0);
  if (!strcmp(end, "quick_exit"))
    quick_exit(0);
}
