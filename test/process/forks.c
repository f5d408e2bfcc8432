// However a child is made, it has figures of its own, and cannot touch its parent's.
//
// RUN: %cc -O1 -w %s -o program
// RUN: for how in fork _Fork syscall bare; do rm -rf out && memprof run -q -o out -- ./program $how && \
// RUN:   test $(ls out | wc -l) = 2 && %sites count,live_blocks out/* | FileCheck %s && \
// RUN:   rm -rf out && MEMPROF_OPTIONS=log_path=out/p %run ./program $how && \
// RUN:   %sites count,live_blocks out/* | FileCheck %s || exit 1; done
// CHECK: <2101> count=1 live_blocks=1;
// CHECK: <2103> count=1 live_blocks=1;
//
// Its time starts at the fork.
// RUN: MEMPROF_OPTIONS=log_path=late/p %run ./program fork late && %python -c "import raw_profile, sys; \
// RUN:   made = {b.max_size: b.alloc_time for f in sys.argv[1:] for p in raw_profile.read(f) for b in p.blocks.values()}; \
// RUN:   assert made[2103] < made[2107], made" late/*
//
// The child returns into the operation that the signal interrupted.
// RUN: for how in _Fork syscall; do memprof run -q -o handler -- ./program $how in-handler || exit 1; done
//
// A process that overwrites its ledger spoils no other profile, and passes no gate.
// RUN: for byte in 1 47 255; do rm -rf out && memprof run -q -o out -- ./program fork overwrite $byte && \
// RUN:   %sites count out/memprof* | grep "<2101> count=1;" && memprof report out > /dev/null || exit 1; done

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t _Fork(void) __attribute__((weak)); // Before glibc 2.34, only the runtime has it.

static const char *how;
static volatile sig_atomic_t children, is_child;

static long make_child(void) {
  return !strcmp(how, "bare") ? bare_call(FORK_CALL, SIGCHLD, 0, 0, 0, 0)
         : *how == 'f'        ? fork()
         : *how == '_'        ? _Fork()
                              : syscall(FORK_CALL, SIGCHLD, 0, 0, 0, 0);
}

static void on_alarm(int number) {
  (void)number;
  is_child = !make_child();
  if (!is_child && ++children < 40)
    ualarm(500, 0);
}

// The child has one ledger mapped, which is its own.
static void overwrite_ledger(int byte) {
  char line[300], *start = NULL, *end = NULL;
  int mappings = 0;
  for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
    if (strstr(line, "memfd:memprof ledger"))
      mappings += sscanf(line, "%p-%p", &start, &end) == 2;
  EXPECT(mappings == 1);
  for (volatile char *at = start; at < end; at++)
    *at = (char)((at - start) % 8 < 2 ? byte : 0);
  bare_call(SYS_exit_group, 0, 0, 0, 0, 0);
}

int main(int count, char **arguments) {
  how = arguments[1];
  void *inherited = KEEP(malloc(2101));
  const int is_late = count == 3 && *arguments[2] == 'l';
  if (is_late)
    sleep(1), BLIP(2107);
  if (count == 3 && !is_late) {
    signal(SIGALRM, on_alarm);
    for (ualarm(500, 0); !is_child && children < 40;)
      BLIP(2105);
  } else if (!make_child()) {
    free(inherited), KEEP(malloc(2103));
    if (count == 4)
      overwrite_ledger(atoi(arguments[3]));
  }
  for (int status; wait(&status) > 0;)
    EXPECT(!status);
  return 0;
}
