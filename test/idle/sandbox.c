// A sandbox that kills for the advice of --idle is left unharmed: attaching refuses, and under
// `memprof run` no page is marked.
//
// RUN: rm -rf %t && mkdir %t && cd %t && gcc %s -o sandboxed
// RUN: memprof run -q --sample 64 --idle 0.01 -- ./sandboxed
// RUN: %root ./sandboxed 'not memprof attach --for 0.1 --sample 64 --idle 1 $PPID 2> said'
// RUN: grep 'forbids the madvise of --idle' said

#include <assert.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MADV_RANDOM, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  int ready[2], status = 0;
  assert(!pipe(ready));
  // The child starts outside the sandbox, and waits until its parent is inside.
  const pid_t child = count > 1 ? fork() : -1;
  if (!child && read(ready[0], &status, 1) == 1)
    execlp("bash", "bash", "-c", arguments[1], NULL);
  assert(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  assert(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                &(struct sock_fprog){sizeof code / sizeof *code, code}));
  assert(write(ready[1], "", 1) == 1);
  do
    for (int round = 0; round < 100; round++)
      free(malloc(1000));
  while (child > 0 && !usleep(10000) && !waitpid(child, &status, WNOHANG));
  return status != 0;
}
