// Every way to end leaves a whole profile, and the status that the program would have had.
//
// RUN: %cc -O1 -w %s -o program
// RUN: ends() { rm -f memprof.profraw.*; %status $1 %run ./program $2 $3 | cat && \
// RUN:   %sites count memprof.profraw.* | grep "<1019> count=3;"; }
// RUN: for how in exit _exit _Exit quick_exit busy-threads exit-in-handler; do ends 3 $how || exit 1; done
// RUN: ends 0 pthread_exit
// RUN: for how in segv overflow thread-overflow one-shot restored; do ends 139 $how || exit 1; done
// RUN: ends 134 abort && ends 134 handled-abort && ends 136 divide && ends $([[ %{cpu} == x86_64 ]] && echo 132 || echo 133) trap
// RUN: for signal in 1 2 3 13 14 15 26 27; do ends $((128 + signal)) kill $signal || exit 1; done
// RUN: ends 0 daemon && %sites count memprof.profraw.* | grep "<1021> count=1;"
// RUN: ends 3 unseen && MEMPROF_OPTIONS=dump_at_exit=0 ends 139 overtaken
// RUN: rm memprof.profraw.* && %status 3 sh -c 'echo earlier > memprof.profraw.$$; exec "$@"' - %run ./program
// RUN: grep -x earlier memprof.profraw.*.1 && rm memprof.profraw.*.1
// RUN: rm memprof.profraw.* && MEMPROF_OPTIONS=handle_segv=0 %status 139 %run ./program segv
// RUN: not ls memprof.profraw.*

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

static void *overflow(void *depth) {
  volatile char room[200];
  room[0] = 0;
  if (!depth)
    BLIP(1);
  return (char *)KEEP(overflow((char *)depth + 1)) + room[0];
}

static void *allocate_forever(void *unused) {
  for (;;)
    BLIP(50);
  return unused;
}

static volatile pid_t crashing_thread;

// So many blocks make its dump slow, and main() ends meanwhile.
static void *crash(void *unused) {
  for (int block = 0; block < 3000000; block++)
    KEEP(malloc(16));
  crashing_thread = gettid();
  return *KEEP((volatile int *)16) = 1, unused;
}

// Our handler blocks all signals. This must not allocate, which would wait for the dump.
static bool is_in_handler(pid_t thread) {
  char text[4096] = "";
  snprintf(text, sizeof text, "/proc/self/task/%d/status", thread);
  int file = open(text, O_RDONLY);
  return read(file, text, sizeof text - 1) > 0 && !close(file) && strstr(text, "SigBlk:\tff");
}

static void ignore(int number) { (void)number; }
static void exit_now(int number) { (void)number, exit(3); }

static void check_that_we_are_unseen(void) {
  struct sigaction action;
  stack_t stack;
  EXPECT(!sigaction(SIGSEGV, NULL, &action) && action.sa_handler == SIG_DFL && !action.sa_flags);
  EXPECT(signal(SIGTERM, ignore) == SIG_DFL && !raise(SIGTERM));
  EXPECT(sysv_signal(SIGTERM, ignore) == ignore && signal(SIGTERM, SIG_DFL) == ignore);
  EXPECT(signal(SIGABRT, ignore) == SIG_DFL && signal(SIGABRT, SIG_IGN) == ignore);
  EXPECT(!sigaltstack(NULL, &stack) && stack.ss_flags == SS_DISABLE);
}

int main(int count, char **arguments) {
  pthread_t thread;
  for (volatile int time = 0; time < 3; time++)
    BLIP(1019);
  if (IS("_exit"))
    _exit(3);
  if (IS("_Exit"))
    _Exit(3);
  if (IS("quick_exit"))
    quick_exit(3);
  if (IS("pthread_exit"))
    pthread_exit(NULL);
  for (int index = 0; IS("busy-threads") && index < 3; index++)
    pthread_create(&thread, NULL, allocate_forever, NULL), usleep(5000);
  if (IS("exit-in-handler"))
    signal(SIGALRM, exit_now), ualarm(20000, 0), allocate_forever(NULL);
  if (IS("one-shot"))
    sysv_signal(SIGSEGV, ignore);
  if (IS("restored"))
    signal(SIGSEGV, signal(SIGSEGV, ignore));
  if (IS("segv") || IS("one-shot") || IS("restored"))
    *KEEP((volatile int *)16) = 1;
  if (IS("overflow"))
    overflow(NULL);
  if (IS("thread-overflow"))
    pthread_create(&thread, NULL, overflow, NULL), pthread_join(thread, NULL);
  if (IS("overtaken")) {
    cpu_set_t one = {0}; // Where the waking thread displaces the dying one.
    CPU_SET(sched_getcpu(), &one);
    EXPECT(!sched_setaffinity(0, sizeof one, &one));
    pthread_create(&thread, NULL, crash, NULL);
    while (!crashing_thread || !is_in_handler(crashing_thread))
      usleep(1000);
    usleep(5000);
  }
  if (IS("handled-abort"))
    signal(SIGABRT, ignore);
  if (IS("abort") || IS("handled-abort"))
    abort();
  if (IS("divide"))
    return KEEP(count / KEEP(0)), raise(SIGFPE); // Only some processors trap.
  if (IS("trap"))
    __builtin_trap();
  if (IS("kill"))
    signal(atoi(arguments[2]), SIG_DFL), kill(getpid(), atoi(arguments[2])), pause();
  if (IS("daemon") && !daemon(0, 1))
    BLIP(1021);
  if (IS("unseen"))
    check_that_we_are_unseen();
  return 3;
}
