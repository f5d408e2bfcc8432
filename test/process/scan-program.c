// Without the tool, the runtime starts its embedded scan program. The process notices nothing, and
// needs no permission to trace. Under the tool, the process needs next to nothing.
//
// RUN: %cc -O2 -g -Wl,-z,now %s -o program
// RUN: lost() { memprof report $1 --json | %json 'totals["lost"]' notes; }
// RUN: alone() { MEMPROF_OPTIONS=retainers=1:log_path=$1/p %run "${@:2}"; }
// RUN: for case in unnoticed no-ptrace few-descriptors; do \
// RUN:   alone $case ./program $case && lost $case | grep -x 77 || exit 1; done
// RUN: MEMPROF_OPTIONS=detect_leaks=1:log_path=stdout %run ./program undumpable > undumpable && lost undumpable | grep -x 77
// RUN: memprof report --full unnoticed | grep "kept holds 1.00 MiB"
// RUN: MEMPROF_OPTIONS=detect_leaks=1:log_path=forked/p %run ./program fork && lost forked/p.$(cat pid) | grep -x 77
//
// A filter that would kill for starting the program costs the figure, and nothing else.
// RUN: alone refused ./program no-exec && lost refused | grep "no 'lost' figure: .*sandbox"
// RUN: memprof run -q -o collected -- ./program no-exec && lost collected | grep -x 77
//
// It works under a tracer, and in place of a tool that has been killed.
// RUN: alone traced strace -o /dev/null ./program && lost traced/p.$(cat pid)* | grep -x 77
// RUN: { memprof run -q -o killed -- ./program kill-tool || true; } | cat && lost killed/*.$(cat pid) | grep -x 77
//
// Once a process has changed its user, only a tool that is root can stop its threads.
// RUN: %root memprof run -q -o user -- ./program user && lost user | grep -x 77

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void **volatile kept;

static void kill_for(int number) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  EXPECT(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
         !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}));
}

static void fail_on_signal(int number) { _exit(number); }

static void *idle(void *unused) {
  for (;;)
    pause();
  return unused;
}

NOINLINE static void allocate(void) {
  kept = malloc(1 << 20);
  kept[99999] = malloc(2);
  (void)KEEP(!KEEP(calloc(1, 77)));
}

NOINLINE static void scrub(void) {
  char space[1 << 14];
  memset(KEEP(&space[0]), 0, sizeof space);
  CLEAR_SCRATCH_REGISTERS();
}

int main(int count, char **arguments) {
  pthread_t thread;
  const pid_t tool = getppid();
  if ((IS("fork") || IS("kill-tool")) && fork()) // The command itself dies with the tool.
    return wait(NULL), 0;
  dprintf(creat("pid", 0666), "%d", getpid());
  allocate(), scrub();
  if (IS("kill-tool"))
    for (kill(tool, SIGKILL); !kill(tool, 0);)
      usleep(1000);
  if (IS("unnoticed")) {
    signal(SIGCHLD, fail_on_signal);
    EXPECT(!__memprof_profile_dump() && waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
  }
  if (IS("no-ptrace"))
    kill_for(SYS_ptrace), kill_for(SYS_get_robust_list), kill_for(SYS_ioctl);
  // Its own files in /proc then belong to root.
  if (IS("undumpable"))
    EXPECT(geteuid() ? !prctl(PR_SET_DUMPABLE, 0) : !setuid(65534));
  if (IS("few-descriptors"))
    EXPECT(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 64}));
  if (IS("no-exec"))
    kill_for(SYS_execveat);
  if (IS("user"))
    EXPECT(!pthread_create(&thread, NULL, idle, NULL) && !setuid(65534));
}
