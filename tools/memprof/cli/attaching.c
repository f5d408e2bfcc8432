#include "cli/attaching.h"

#include "launch/child.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define LIBRARY "libmemprof-attached.so"

bool parse_process_id(char **operands, pid_t *id, GError **error) {
  uint64_t number;
  if (!operands[0] || operands[1])
    return FAILURE(error, "give the id of one process; `pgrep -a NAME` lists ids");
  if (!g_ascii_string_to_unsigned(operands[0], 10, 1, INT_MAX, &number, NULL))
    return FAILURE(error, "'%s' is not a process id; `pgrep -a NAME` lists ids", operands[0]);
  *id = command_of_tool((pid_t)number) ?: (pid_t)number;
  if (*id != (pid_t)number)
    tell("pid %lu is `memprof run`; using its command, pid %d", number, *id);
  return true;
}

// Returns the signals that make the tool detach. Under nohup, SIGHUP stays ignored.
static sigset_t endings(void) {
  struct sigaction on_hangup;
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGINT);
  sigaddset(&set, SIGTERM);
  sigaddset(&set, SIGQUIT);
  if (!sigaction(SIGHUP, NULL, &on_hangup) && on_hangup.sa_handler != SIG_IGN)
    sigaddset(&set, SIGHUP);
  return set;
}

// SIGTSTP is blocked too, or Ctrl-Z could stop the tool while it has the process stopped.
struct attachment *attach_to(pid_t id, const struct recording *recording, GError **error) {
  g_autofree char *folder = runtime_folder(MP_PROCESSOR, LIBRARY, error);
  g_autofree char *library = folder ? g_build_filename(folder, LIBRARY, NULL) : NULL;
  sigset_t blocked = endings();
  sigaddset(&blocked, SIGCHLD);
  sigaddset(&blocked, SIGPIPE);
  sigaddset(&blocked, SIGTSTP);
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &blocked, NULL);
  prctl(PR_SET_DUMPABLE, 0);
  struct rlimit files = {0, 0};
  getrlimit(RLIMIT_NOFILE, &files);
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
  return library ? attachment_begin(id, library, recording, error) : NULL;
}

bool should_stay(struct attachment *attachment, uint64_t milliseconds) {
  const sigset_t set = endings();
  return sigtimedwait(&set, NULL, &(struct timespec){0, (long)milliseconds * 1000 * 1000}) < 0 &&
         attachment_is_there(attachment);
}

bool leave(struct attachment *attachment) {
  g_autoptr(GPtrArray) errors = g_ptr_array_new_with_free_func(g_free);
  const sigset_t set = endings();
  attachment_end(attachment, errors);
  for (size_t index = 0; index < errors->len; index++)
    tell("%s", (const char *)errors->pdata[index]);
  while (sigtimedwait(&set, NULL, &(struct timespec){0, 0}) > 0) {
  }
  sigprocmask(SIG_UNBLOCK, &set, NULL);
  return !errors->len;
}
