// __lsan_do_leak_check() and its recoverable form behave as LeakSanitizer documents.
//
// RUN: %cc -g -fPIE -pie %s -o app && export MEMPROF_OPTIONS=detect_leaks=1:log_path=out/a
// RUN: %run ./app recover 2> said && FileCheck %s < said && %status 1 memprof check out --lost 0
// CHECK: ERROR: MemProfiler: detected memory leaks
// CHECK: Direct leak of 16 byte(s) in 1 object(s) allocated from:
// CHECK: in lose_pair {{.*}}leak-checks.c:
// CHECK: Indirect leak of 700 byte(s) in 1 object(s)
// CHECK: SUMMARY: MemProfiler: 716 byte(s) leaked in 2 allocation(s).
//
// A failed check ends the process, and the profile has the leak.
// RUN: rm -r out && %status 23 %run ./app fatal && %status 1 memprof check out --lost 0
// RUN: LSAN_OPTIONS=exitcode=9 %status 9 %run ./app fatal
// RUN: LSAN_OPTIONS=exitcode=0 %run ./app fatal 2> said && test $(grep -c SUMMARY said) = 1
// RUN: LSAN_OPTIONS=detect_leaks=0 %run ./app fatal 2> said && test ! -s said
//
// A check that passes takes the place of the one at exit.
// RUN: rm -r out && %run ./app early && memprof check out --lost 0 | grep "an earlier __lsan_do"
//
// Suppressions apply, also those of `memprof run`.
// RUN: for pattern in lose_pair leak-checks.c$ ^calloc$ /app$; do echo leak:$pattern > known && \
// RUN:   LSAN_OPTIONS=suppressions=known %run ./app fatal || exit 1; done
// RUN: echo leak:other > known && LSAN_OPTIONS=suppressions=known %status 23 %run ./app fatal
// RUN: echo leak:lose_pair > known && memprof run -o run --suppressions known --lost 0 ./app fatal
// RUN: %status 23 memprof run -o run --lost 0 ./app fatal
//
// Without names a check fails, unless a module matches or `memprof run` will judge the leak.
// RUN: export MEMPROF_OPTIONS+=:symbolize=0 LSAN_OPTIONS=suppressions=known
// RUN: %status 23 %run ./app fatal 2> said && grep "needs llvm-symbolizer" said && %run ./app recover
// RUN: memprof run -o run --lost 0 ./app fatal
// RUN: echo leak:other > known && %status 1 memprof run -o run --lost 0 ./app fatal
// RUN: echo 'leak:/app$' > known && %run ./app fatal

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((weak)) void __lsan_do_leak_check(void);
__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);

static void *volatile sink;
static pthread_barrier_t ready;

static void *make_child(void) { return sink = malloc(700); }

static void *lose_pair(void *unused) {
  void **parent = sink = calloc(2, 8);
  *parent = make_child();
  return sink = unused;
}

// The pointers are on the stack of a thread that has ended, so no stale copy hides the leak.
static void lose(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, lose_pair, NULL);
  pthread_join(thread, NULL);
}

static void *hold_on_stack(void *unused) {
  void *volatile block = malloc(55);
  pthread_barrier_wait(&ready);
  while (block)
    pause();
  return unused;
}

int main(int count, char **words) {
  pthread_t holder;
  pthread_barrier_init(&ready, NULL, 2);
  pthread_create(&holder, NULL, hold_on_stack, NULL);
  pthread_barrier_wait(&ready);
  if (!strcmp(words[1], "recover")) {
    const int before = __lsan_do_recoverable_leak_check();
    lose();
    return before || !__lsan_do_recoverable_leak_check() || !__lsan_do_recoverable_leak_check();
  }
  if (!strcmp(words[1], "early"))
    __lsan_do_leak_check();
  lose();
  __lsan_do_leak_check();
  __lsan_do_leak_check();
}
