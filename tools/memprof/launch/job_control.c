#include "launch/job_control.h"

#include "os/stop_effect.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <unistd.h>

// The main thread may have ended before the others.
bool job_is_stopped(pid_t id) {
  g_autofree char *folder = g_strdup_printf("/proc/%d/task", id);
  g_autoptr(GDir) threads = g_dir_open(folder, 0, NULL);
  for (const char *name; threads && (name = g_dir_read_name(threads));) {
    struct mp_thread_folder thread = {.path = ""};
    g_snprintf(thread.path, sizeof thread.path, "%s/%s/", folder, name);
    const char state = mp_thread_state(&thread);
    if (state && state != 'Z')
      return state == 'T' || state == 't';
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

// If the same signal is still pending, the kernel merges the two, so we stop only once.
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
