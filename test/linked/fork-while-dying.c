// The runtime takes over glibc's signal 33 to halt the threads of a dying process. A child that is
// forked at that moment lives on, and setuid() there still needs the signal.
//
// RUN: %cc -O2 -g %s -o program
// RUN: { MEMPROF_OPTIONS=log_path=out/p %status 139 ./program; } | grep -x survived

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SETXID = 33 };

static pthread_barrier_t ready;
static int errors[2];
static char bytes[1 << 16];

// libc's functions refuse this signal.
static void change_mask(int how) {
  const uint64_t set = UINT64_C(1) << (SETXID - 1);
  EXPECT(!bare_call(SYS_rt_sigprocmask, how, (long)&set, 0, sizeof set, 0));
}

static uintptr_t handler(void) {
  uintptr_t action[4] = {0};
  EXPECT(!bare_call(SYS_rt_sigaction, SETXID, 0, (long)action, sizeof(uint64_t), 0));
  return action[0];
}

static void *idle(void *unused) {
  for (;;)
    pause();
  return unused;
}

static void *fork_when_halted(void *unused) {
  const uintptr_t original = handler();
  change_mask(SIG_BLOCK);
  pthread_barrier_wait(&ready);
  while (handler() == original) {
  }
  if (fork())
    return (void)!read(errors[0], bytes, sizeof bytes), idle(unused);
  pthread_t thread;
  change_mask(SIG_UNBLOCK);
  alarm(60);
  EXPECT(!pthread_create(&thread, NULL, idle, NULL) && !setuid(getuid()));
  EXPECT(write(STDOUT_FILENO, "survived\n", 9) == 9);
  return raise(SIGKILL), unused;
}

int main(void) {
  pthread_t thread;
  EXPECT(!pthread_barrier_init(&ready, NULL, 2) &&
         !pthread_create(&thread, NULL, fork_when_halted, NULL));
  pthread_barrier_wait(&ready);
  // The runtime's notice of the crash waits for room in this pipe, and so for the fork.
  EXPECT(!pipe(errors) && fcntl(errors[1], F_SETPIPE_SZ, sizeof bytes) == sizeof bytes &&
         write(errors[1], bytes, sizeof bytes) == sizeof bytes);
  dup2(errors[1], STDERR_FILENO);
  raise(SIGSEGV);
}
