// Stacks are whole through libraries, signals, fibers and frames that change size, and are marked
// where they cannot be.
//
// RUN: gcc -O2 -g -c %S/Inputs/odd_frames.c
// RUN: for level in -O0 -O2 "-O2 -fno-omit-frame-pointer -fuse-ld=lld" "-O2 -fomit-frame-pointer %{protection}"; do rm -f memprof.profraw.* && \
// RUN:   %cxx -w $level -fno-optimize-sibling-calls %s odd_frames.o -o program && %run ./program && \
// RUN:   %sites count,cut,stack memprof.profraw.* | FileCheck %s || exit 1; done
// RUN: rm memprof.profraw.* && MEMPROF_OPTIONS=malloc_context_size=2 %run ./program
// RUN: %sites count,cut,stack memprof.profraw.* | FileCheck %s --check-prefix=SHORT
// SHORT: <1107> count=6 cut=1 stack=leaf<descend;

#include "../Inputs/expect.h"

#include <csetjmp>
#include <csignal>
#include <string>
#include <sys/mman.h>
#include <threads.h>
#include <ucontext.h>

extern "C" {
void realigned(void (*)(size_t), size_t);
void from_register(void (*)(size_t), size_t);
void from_expression(void (*)(size_t), size_t);
void wrong_table(void (*)(size_t), size_t);
}

NOINLINE static void leaf(size_t size) { BLIP(size); }

// CHECK: <1101> count=3 cut=0 stack=work<left<main<_start;
// CHECK: <1101> count=3 cut=0 stack=work<right<main<_start;
// CHECK: <1102> count=3 cut=0 stack={{(std::.*<)?}}work<left<main<_start;
// CHECK: <1102> count=3 cut=0 stack={{(std::.*<)?}}work<right<main<_start;
// CHECK: <1103> count=3 cut=0 stack=leaf<compare<work<left<main<_start;
// CHECK: <1104> count=3 cut=0 stack=leaf<handler<work<left<main<_start;
// CHECK: <1105> count=3 cut=0 stack=leaf<realigned<work<left<main<_start;
// CHECK: <1106> count=3 cut=0 stack=leaf<stretchy<work<left<main<_start;
// CHECK: <1106> count=3 cut=0 stack=leaf<stretchy<work<right<main<_start;
// CHECK: <1107> count=3 cut=0 stack=leaf{{(<descend){50}<}}work<left<main<_start;
// CHECK: <1107> count=3 cut=0 stack=leaf{{(<descend){50}<}}work<right<main<_start;
// CHECK: <1108> count=3 cut=0 stack=leaf<jumper<work<left<main<_start;
// CHECK: <1109> count=6 cut=0 stack=leaf<fiber;
// CHECK: <1110> count=6 cut=2 stack=leaf;
// CHECK: <1111> count=6 cut=2 stack=leaf<wrong_table;
// CHECK: <1112> count=1 cut=0 stack=leaf<c11_thread;
// CHECK: <1113> count=1 cut=0 stack=leaf<timer_thread;
// CHECK: <1114> count=3 cut=0 stack=leaf<from_register<work<left<main<_start;
// CHECK: <1115> count=3 cut=0 stack=leaf<from_expression<work<left<main<_start;
// CHECK: <1116> count=3 cut=0 stack=leaf<work<left<main<_start;
// CHECK: <1116> count=3 cut=0 stack=leaf<work<right<main<_start;
// CHECK: <1117> count=6 cut=2 stack=leaf;
// CHECK: <1118> count=6 cut=2 stack=leaf;
// CHECK: <1119> count=3 cut=0 stack=leaf<work<left<main<_start;
// CHECK: <1120> count=3 cut=0 stack=leaf<work<left<main<_start;

NOINLINE static int compare(const void *, const void *) { return leaf(1103), 0; }
NOINLINE static void handler(int) { leaf(1104); }
NOINLINE static void stretchy(size_t room) { KEEP(alloca(room)), leaf(1106); }
NOINLINE static void descend(int depth) { depth > 1 ? descend(depth - 1) : leaf(1107); }

static jmp_buf landing;
NOINLINE static void jumper() { leaf(1108), longjmp(landing, 1); }
NOINLINE static void fiber() { leaf(1109); }

static void *map(size_t size) {
  return mmap(nullptr, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
}

#define GENERATED(code)                                                                            \
  reinterpret_cast<void (*)(size_t, void (*)(size_t))>(__extension__({                             \
    static void *copy = place_code(map(4096), code, sizeof(code));                                 \
    copy;                                                                                          \
  }))

NOINLINE static void run_fiber() {
  static ucontext_t home, away;
  getcontext(&away);
  away.uc_stack = {map(1 << 18), 0, 1 << 18};
  away.uc_link = &home;
  makecontext(&away, fiber, 0);
  swapcontext(&home, &away);
  munmap(away.uc_stack.ss_sp, 1 << 18);
}

NOINLINE static void work(size_t room) {
  static char text[1101];
  memset(text, 'x', 1100);
  free(KEEP(strdup(KEEP(+text))));
  std::string().reserve(1101);
  qsort(text, 2, 1, compare);
  raise(SIGUSR1);
  realigned(leaf, 1105);
  stretchy(room);
  descend(KEEP(50));
  if (!setjmp(landing))
    jumper();
  run_fiber();
  GENERATED(FRAMELESS_CODE)(1110, leaf);
  GENERATED(LINKED_CODE)(1116, leaf);
  GENERATED(WILD_CODE)(1117, leaf);
  GENERATED(LOW_CODE)(1118, leaf);
  GENERATED(TRAMPOLINE_CODE)(1119, leaf);
  GENERATED(SAVING_TRAMPOLINE_CODE)(1120, leaf);
  from_register(leaf, 1114);
  from_expression(leaf, 1115);
  wrong_table(leaf, 1111);
}

NOINLINE static void left(size_t room) { work(room), KEEP(1); }
NOINLINE static void right(size_t room) { work(room), KEEP(2); }

static volatile sig_atomic_t timer_has_run;
static int c11_thread(void *) { return leaf(1112), 0; }
static void timer_thread(sigval) { leaf(1113), timer_has_run = 1; }

int main() {
  stack_t stack = {map(1 << 18), 0, 1 << 18};
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_ONSTACK;
  EXPECT(!sigaltstack(&stack, nullptr) && !sigaction(SIGUSR1, &action, nullptr));
  for (size_t round = 0; round < KEEP(size_t(3)); round++)
    left(round % 2 * 512), right(round % 2 * 512);

  thrd_t thread;
  EXPECT(thrd_create(&thread, c11_thread, nullptr) == thrd_success && !thrd_join(thread, nullptr));
  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD;
  event.sigev_notify_function = timer_thread;
  timer_t timer;
  const itimerspec soon = {{0, 0}, {0, 1000}};
  EXPECT(!timer_create(CLOCK_MONOTONIC, &event, &timer) &&
         !timer_settime(timer, 0, &soon, nullptr));
  while (!timer_has_run)
    thrd_yield();
}
