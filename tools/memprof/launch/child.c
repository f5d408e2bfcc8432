#include "launch/child.h"

#include "launch/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// A signal for our whole process group reaches the command by itself, and one for us alone must be
// passed on. Nothing in the signal says which it is. So a witness sits in the group with signals
// blocked, and is asked whether it got this one too.

#define WITNESS_PATIENCE ((struct timespec){0, 50 * 1000 * 1000})

static sigset_t only(int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  return set;
}

static void be_witness(int socket) {
  prctl(PR_SET_NAME, "signal witness");
  dup2(socket, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  for (unsigned char number; read(STDIN_FILENO, &number, 1) == 1;) {
    sigset_t asked = only(number);
    unsigned char got_it = sigtimedwait(&asked, NULL, &WITNESS_PATIENCE) > 0;
    if (write(STDIN_FILENO, &got_it, 1) != 1)
      break;
  }
  _exit(0);
}

static bool group_got(int witness, int number) {
  unsigned char message = (unsigned char)number;
  return send(witness, &message, 1, MSG_NOSIGNAL) == 1 && read(witness, &message, 1) == 1 &&
         message;
}

// All but those that stop and continue, which act on us as on the command.
static sigset_t relayed_signals(void) {
  static const int left_alone[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};
  sigset_t set;
  sigfillset(&set);
  for (size_t index = 0; index < G_N_ELEMENTS(left_alone); index++)
    sigdelset(&set, left_alone[index]);
  return set;
}

static void relay_until_end(struct child *child, const sigset_t *relayed) {
  struct rusage usage = {.ru_maxrss = 0};
  while (!wait4(child->id, &child->status, WNOHANG, &usage)) {
    int number = sigwaitinfo(relayed, NULL);
    if (number > 0 && number != SIGCHLD &&
        !(group_got(child->witness_socket, number) && getpgid(child->id) == getpgrp()))
      kill(child->id, number);
  }
  child->peak_resident_size = (uint64_t)usage.ru_maxrss << 10;
}

bool child_start(struct child *started, char **command, char **environment, GError **error) {
  sigset_t relayed = relayed_signals(), original;
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
    return FAILURE(error, "cannot start %s: %s", command[0], g_strerror(errno));
  sigprocmask(SIG_BLOCK, &relayed, &original);
  sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
  pid_t witness = fork();
  if (!witness)
    be_witness(sockets[1]);
  close(sockets[1]);
  pid_t child = witness < 0 ? witness : fork();
  if (child < 0)
    return FAILURE(error, "cannot start %s: %s", command[0], g_strerror(errno));
  if (!child) {
    prctl(PR_SET_PDEATHSIG, SIGKILL); // The one signal that we cannot pass on.
    signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &original, NULL);
    execvpe(command[0], command, environment);
    int cause = errno;
    fprintf(stderr, "memprof: %s: %s\n", command[0], g_strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
  }

  // So that the other end of a pipe sees it close when the command closes it.
  int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (int stream = STDIN_FILENO; nothing >= 0 && stream <= STDOUT_FILENO; stream++)
    if (stream != sockets[0])
      dup2(nothing, stream);
  *started = (struct child){child, witness, sockets[0], original, 0, 0};
  return true;
}

void child_wait(struct child *child) {
  const sigset_t relayed = relayed_signals();
  relay_until_end(child, &relayed);
  close(child->witness_socket);
  waitpid(child->witness, NULL, 0);
}

void child_forget(const struct child *child) {
  const sigset_t relayed = relayed_signals();
  // Leftovers were meant for the command, and must not cut the report short.
  while (sigtimedwait(&relayed, NULL, &(struct timespec){0, 0}) > 0) {
  }
  signal(SIGPIPE, SIG_IGN); // A closed stderr must not replace the command's status.
  sigprocmask(SIG_SETMASK, &child->original_mask, NULL);
}

int end_like(int status) {
  if (!WIFSIGNALED(status))
    return WEXITSTATUS(status);
  sigset_t fatal = only(WTERMSIG(status));
  prctl(PR_SET_DUMPABLE, 0); // The core dump that matters is the command's.
  signal(WTERMSIG(status), SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &fatal, NULL);
  raise(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}
