#include "cli/background.h"

#include "launch/init_role.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

// Milliseconds.
enum {
  // Processes that end together with the command, as after Ctrl-C, need no background process.
  STRAGGLER_TIME = 200,
  CHECK_SPACING = 100,
  // A service manager sends SIGTERM to all of a service's processes at once, and the daemon still
  // needs the collector as it shuts down. This is systemd's default for TimeoutStopSec=.
  SHUTDOWN_TIME = 90 * 1000,
};

// Whether standard error can stay open. The reader of a pipe would wait for us to close it. systemd
// names the journal's socket in JOURNAL_STREAM.
static bool may_keep_stderr(void) {
  struct stat status;
  if (fstat(STDERR_FILENO, &status))
    return false;
  g_autofree char *stream = g_strdup_printf("%lu:%lu", status.st_dev, status.st_ino);
  return S_ISREG(status.st_mode) || S_ISCHR(status.st_mode) ||
         !g_strcmp0(stream, g_getenv("JOURNAL_STREAM"));
}

// Gives up the session, the working directory and a pipe, as a daemon does.
static void leave_session(void) {
  setsid();
  if (chdir("/"))
    tell("cannot leave the working directory");
  if (!may_keep_stderr())
    dup2(STDOUT_FILENO, STDERR_FILENO); // That is /dev/null by now.
}

// Returns when the last process has ended, or a signal has ended the recording.
static void await_daemons(struct collector *collector, struct notify_relay *relay) {
  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGINT);
  sigaddset(&endings, SIGTERM);
  for (gint64 deadline = G_MAXINT64;
       g_get_monotonic_time() < deadline && !collector_await_idle(collector, 0);) {
    poll(&(struct pollfd){.fd = notify_relay_socket(relay), .events = POLLIN}, 1, CHECK_SPACING);
    notify_relay_forward(relay);
    const int number = sigtimedwait(&endings, NULL, &(struct timespec){0, 0});
    if (number > 0)
      deadline =
          MIN(deadline, g_get_monotonic_time() + (number == SIGTERM ? SHUTDOWN_TIME * 1000L : 0));
  }
  notify_relay_forward(relay);
}

// The background process. Closing `ready` tells its parent that it has taken over.
G_GNUC_NORETURN static void run_in_background(struct recorder *recorder,
                                              struct collector *collector,
                                              struct notify_relay *relay, int ready) {
  leave_session();
  recorder->recording.may_be_killed = true;
  collector_resume(collector);
  recorder_resume_serving(recorder);
  close(ready);
  await_daemons(collector, relay);
  recorder_stop_serving(recorder);
  const GPtrArray *failures = collector_finish(collector, 0, 0);
  for (size_t index = 0; index < failures->len; index++)
    tell("%s", (const char *)failures->pdata[index]);
  _exit(0);
}

// The daemons' current profiles are written first, so that the report has them.
bool continue_in_background(struct recorder *recorder, struct collector *collector,
                            struct child *child) {
  const bool is_asked_to_follow =
      recorder->recording.period || recorder->server || has_rss_threshold(&recorder->recording);
  int ready[2];
  if (!collector || is_init() || !(is_asked_to_follow || child->notify) ||
      collector_await_idle(collector, STRAGGLER_TIME) || pipe2(ready, O_CLOEXEC))
    return false;
  collector_end_command(collector, child->status, child->peak_resident_size);
  if (recorder->server)
    server_pause(recorder->server);
  g_ptr_array_unref(collector_refresh(collector));
  collector_pause(collector);
  notify_relay_resign(child->notify);
  const pid_t background = fork();
  if (!background)
    run_in_background(recorder, collector, child->notify, ready[1]);
  close(ready[1]);
  while (read(ready[0], &(char){0}, 1) > 0) {
  }
  close(ready[0]);
  if (background < 0) {
    tell("cannot follow the processes that are still running: raise `ulimit -u` or pids.max");
    collector_resume(collector);
    return false;
  }
  child_forget(child);
  if (is_asked_to_follow)
    tell("the command has left processes running; pid %d records them until they end, or until "
         "`kill -INT %d`",
         background, background);
  return true;
}
