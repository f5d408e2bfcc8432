#include "launch/job_control.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

// The main thread may have ended before the others.
bool job_is_stopped(pid_t id) {
  g_autofree char *folder = g_strdup_printf("/proc/%d/task", id);
  g_autoptr(GDir) threads = g_dir_open(folder, 0, NULL);
  for (const char *name; threads && (name = g_dir_read_name(threads));) {
    g_autofree char *path = g_build_filename(folder, name, "stat", NULL), *text = NULL;
    const char *state = g_file_get_contents(path, &text, NULL, NULL) ? strrchr(text, ')') : NULL;
    if (state && !g_str_has_prefix(state, ") Z"))
      return g_str_has_prefix(state, ") T") || g_str_has_prefix(state, ") t");
  }
  return !threads;
}

bool job_has_left_group(pid_t command) {
  return getpgrp() == getpid() && getpgid(command) == command && getsid(command) == getsid(0);
}

bool job_pass_terminal(pid_t command) {
  const int terminal =
      job_has_left_group(command) ? open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
  if (terminal < 0)
    return false;
  const bool is_passed = tcgetpgrp(terminal) == getpgrp() && !tcsetpgrp(terminal, command);
  close(terminal);
  return is_passed;
}

// One of the same kind that is still pending joins this one, and so cannot stop us twice.
void job_stop_like(int number) {
  sigset_t stop, mask;
  if (!sigpending(&mask) && sigismember(&mask, SIGCONT))
    return;
  sigemptyset(&stop);
  sigaddset(&stop, number);
  const sighandler_t handler = signal(number, SIG_DFL);
  kill(getpid(), number);
  sigprocmask(SIG_UNBLOCK, &stop, &mask);
  sigprocmask(SIG_SETMASK, &mask, NULL);
  signal(number, handler);
}
