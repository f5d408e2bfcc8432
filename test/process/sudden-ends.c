// Under the tool, any end leaves exact figures, and the report says which it was.
//
// RUN: %cc -O1 -w %s -o program && clang-%{llvm} -O1 -w -pthread %s -o plain
// RUN: ends() { rm -rf out; %status $1 $4 ./plain $2 && %status $1 $4 memprof run -q -o out -- ./program $2 && \
// RUN:   %sites count,live_blocks,peak_blocks out/* | FileCheck %s && memprof report --full out | grep "nded .*$3"; }
// CHECK: <2001> count=10 live_blocks=10 peak_blocks=0;
// CHECK: <9000003> count=3 live_blocks=0 peak_blocks=3;
//
// RUN: ends 137 killed "on signal 9" && %status 2 memprof check out --peak 1G
// RUN: memprof report out --json | grep "Lifetimes.* are missing"
// RUN: ends 7 raw-exit "exit status 7" && memprof check out --peak 1G
// RUN: ends 162 real-time "on signal 34" && ends 139 overflow "on signal 11"
// RUN: ends 0 exhausted "exit status 0" && ends 0 strict "exit status 0"
// RUN: ends 0 nobody "exit status 0" "%root" && ends 0 nobody-fork "exit status 0" "%root"
// RUN: for filter in allow-list refusing; do ends 0 $filter "exit status 0" && \
// RUN:   ends 139 $filter-fault "on signal 11" || exit 1; done
//
// A filter does not change how the program dies, or what its own calls return.
// RUN: ends 143 no-actions "on signal 15" && %status 143 %run timeout -s KILL 60 ./program no-actions
// RUN: memprof run -q -o inherited -- ./program wrap ./program own-stack
// RUN: memprof run -q -o inherited -- %python -c "import subprocess; \
// RUN:   assert subprocess.run('./program wrap ./program term'.split()).returncode == -15"
//
// Without the tool, a process writes with no memory left, and though another thread has a filter.
// RUN: for how in exhausted thread-filter; do rm -f memprof.profraw.* && %run ./program $how && \
// RUN:   %sites count,live_blocks,peak_blocks memprof.profraw.* | FileCheck %s || exit 1; done
//
// Threads are killed at any instruction, and each is at most one operation out.
// RUN: for delay in 20 31 47 70 110; do rm -rf out && %status 137 memprof run -q -o out -- ./program busy $delay && \
// RUN:   %python -c "import raw_profile, struct, sys; (p,) = raw_profile.read(sys.argv[1]); \
// RUN:     made = sum(struct.unpack('4q', open('counts', 'rb').read())); \
// RUN:     ours = [b for b in p.blocks.values() if b.max_size == 77]; \
// RUN:     assert 0 < made <= sum(b.count for b in ours) <= made + 4 and sum(b.live_blocks for b in ours) <= 4" \
// RUN:   out/* || exit 1; done

#define _GNU_SOURCE
#include "../Inputs/expect.h"
#include "../Inputs/filters.h"
#include "../Inputs/stacks.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define HAS(text) (strstr(arguments[1], text) != NULL)

static void work(void) {
  void *held[3];
  for (volatile int index = 0; index < 3; index++)
    held[index] = KEEP(malloc(9000003));
  for (volatile int index = 0; index < 3; index++)
    free(held[index]);
  for (volatile int index = 0; index < 10; index++)
    KEEP(malloc(2001));
}

static void *overflow(void *depth) {
  volatile char room[200] = {0};
  return (char *)KEEP(overflow((char *)depth + 1)) + room[0];
}

static void *forbid_files(void *unused) {
  FILTER(SECCOMP_RET_ALLOW, RULE(openat, SECCOMP_RET_ERRNO | 1));
  return unused;
}

static void *count_forever(void *count) {
  for (unsigned path = 0;; path++) {
    void *block = allocate_along(path, 12, 77);
    ++*(volatile long *)count;
    free(block);
  }
}

static void be_killed_while_busy(int milliseconds) {
  const int file = open("counts", O_RDWR | O_CREAT | O_TRUNC, 0666);
  EXPECT(!ftruncate(file, 4 * sizeof(long)));
  volatile long *counts = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  for (int index = 0; index < 4; index++)
    pthread_create(&(pthread_t){0}, NULL, count_forever, (void *)&counts[index]);
  while (!counts[3])
    usleep(1000);
  usleep(1000 * milliseconds);
  raise(SIGKILL);
}

static void exhaust(void) {
  EXPECT(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 20}));
  while (dup(1) >= 0) {
  }
  EXPECT(!setrlimit(RLIMIT_AS, &(struct rlimit){4096, 4096}));
}

int main(int count, char **arguments) {
  pthread_t thread;
  int status;
  if (IS("wrap")) {
    FILTER(SECCOMP_RET_ALLOW, RULE(reboot, SECCOMP_RET_KILL_PROCESS));
    return execv(arguments[2], arguments + 2);
  }
  if (IS("own-stack"))
    return sigaltstack(&(stack_t){malloc(99999), 0, 99999}, NULL);
  if (IS("busy"))
    be_killed_while_busy(atoi(arguments[2]));
  if (HAS("nobody"))
    EXPECT(!chroot(".") && !setgid(65534) && !setuid(65534));
  if (IS("nobody-fork") && fork())
    return wait(&status), status;
  if (HAS("allow-list") || HAS("refusing"))
    FILTER(HAS("refusing") ? SECCOMP_RET_ERRNO | 1 : SECCOMP_RET_KILL_PROCESS, ALLOW(mmap),
           ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise), ALLOW(brk),
           ALLOW(getrandom), ALLOW(exit_group));
  if (IS("no-actions"))
    FILTER(SECCOMP_RET_ALLOW, RULE(rt_sigaction, SECCOMP_RET_ERRNO | 1));
  if (IS("thread-filter"))
    pthread_create(&thread, NULL, forbid_files, NULL), pthread_join(thread, NULL);
  work();
  if (IS("killed") || IS("real-time") || IS("term") || IS("no-actions"))
    raise(IS("killed") ? SIGKILL : IS("real-time") ? SIGRTMIN : SIGTERM);
  if (HAS("fault"))
    *KEEP((volatile int *)16) = 1;
  if (IS("raw-exit"))
    bare_call(SYS_exit_group, 7, 0, 0, 0, 0);
  if (IS("overflow"))
    pthread_create(&thread, NULL, overflow, NULL), pthread_join(thread, NULL);
  if (IS("exhausted"))
    exhaust();
  if (IS("strict"))
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT), syscall(SYS_exit, 0);
  return 0;
}
