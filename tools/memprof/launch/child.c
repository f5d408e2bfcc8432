#include "launch/child.h"

#include "base/bytes.h"
#include "launch/descriptors.h"
#include "launch/init_role.h"
#include "launch/job_control.h"
#include "launch/program.h"
#include "launch/service_manager.h"
#include "loader/loadable.h"
#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// A signal sent to our process group reaches the command directly, but one sent only to us must be
// relayed. The signal does not say which it is. So a helper process, the probe, stays in the group
// with all signals blocked, and we ask it whether it got the signal too.
//
// We stop only when the command has stopped, since it may handle or ignore Ctrl-Z. While we are
// stopped the probe watches the command, and continues us if the command alone is continued or
// killed.

// How long the probe waits for its copy of a signal, which may be sent just after ours.
#define PROBE_TIMEOUT ((struct timespec){0, 50 * 1000 * 1000})
enum { WATCH_MILLISECONDS = 50 };
// How often to look whether a successor still exists. No SIGCHLD comes while its parent lives.
enum { SUCCESSOR_CHECK_MILLISECONDS = 1000 };

#define PROBE_NAME "signal witness"

struct probe_request {
  int number;    // The signal to ask about, or 0.
  pid_t stopped; // The process to watch until the next request, or 0.
};

static sigset_t only(int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  return set;
}

// The probe's main loop. It sends SIGCONT repeatedly, since the tool may not have stopped yet.
static void run_probe(int socket, pid_t tool) {
  prctl(PR_SET_NAME, PROBE_NAME);
  dup2(socket, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  struct pollfd requests = {.fd = STDIN_FILENO, .events = POLLIN};
  for (struct probe_request request = {0, 0};;) {
    if (request.stopped && poll(&requests, 1, WATCH_MILLISECONDS) <= 0) {
      if (!job_is_stopped(request.stopped))
        kill(tool, SIGCONT);
      continue;
    }
    if (read(STDIN_FILENO, &request, sizeof request) != sizeof request)
      _exit(0);
    if (!request.number)
      continue;
    const sigset_t asked = only(request.number);
    siginfo_t origin;
    const bool got_it = sigtimedwait(&asked, &origin, &PROBE_TIMEOUT) > 0 && origin.si_pid != tool;
    if (write(STDIN_FILENO, &got_it, 1) != 1)
      _exit(0);
  }
}

static bool send_to_probe(const struct child *child, struct probe_request request) {
  return send(child->probe_socket, &request, sizeof request, MSG_NOSIGNAL) == sizeof request;
}

// Whether the whole group got the signal. A SIGSTOP for the group stops the probe too, so continue
// it first. If it has a SIGCONT pending already, the kernel drops ours.
static bool group_got(const struct child *child, int number) {
  bool got_it;
  if (number == SIGCONT && child->probe)
    kill(child->probe, SIGCONT);
  return send_to_probe(child, (struct probe_request){number, 0}) &&
         read(child->probe_socket, &got_it, 1) == 1 && got_it;
}

static sigset_t relayed_signals(void) {
  sigset_t set;
  sigfillset(&set);
  return set;
}

// A later stop signal discards the probe's pending SIGCONT, but waitid() still reports the change.
static bool has_resumed(const struct child *child) {
  siginfo_t change = {.si_pid = 0};
  return WIFSTOPPED(child->status) &&
         !waitid(P_PID, (id_t)child->id, &change, WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT) &&
         change.si_pid;
}

// The process that the tool stands in for: the command, or its successor.
static pid_t main_process(const struct child *child) {
  return notify_relay_main(child->notify) ?: child->id;
}

// If the probe got a signal from systemd, so did the whole cgroup, whatever its process groups.
static void relay(const struct child *child, int number, const siginfo_t *origin) {
  const pid_t target = main_process(child);
  const bool is_for_group = group_got(child, number) || (number == SIGCONT && has_resumed(child));
  if (is_for_group && origin->si_pid == getppid() && is_started_by_systemd())
    return;
  if (number == SIGCONT)
    job_pass_terminal(target);
  if (is_for_group && job_has_left_group(target))
    killpg(target, number);
  else if (is_for_group && getpgid(target) == getpgrp())
    return;
  else if (!init_would_ignore(target, number))
    kill(target, number);
  else if (number == SIGTERM && child->on_ignored_stop)
    child->on_ignored_stop(child->context);
}

// A command in its own group may have stopped only because it lacks the terminal, which it would
// have had without us.
static void follow_stop(const struct child *child, int number) {
  if ((number == SIGTTIN || number == SIGTTOU) && job_pass_terminal(child->id)) {
    killpg(child->id, SIGCONT);
    return;
  }
  send_to_probe(child, (struct probe_request){0, child->id});
  job_stop_like(number);
  send_to_probe(child, (struct probe_request){0, 0});
}

// As wait4() without blocking, but it leaves a zombie. True if it has stopped or ended.
static bool has_changed(struct child *child) {
  siginfo_t change = {.si_pid = 0};
  struct rusage usage = {.ru_maxrss = 0};
  if (!waitid(P_PID, (id_t)child->id, &change, WSTOPPED | WCONTINUED | WNOHANG) && change.si_pid) {
    const bool is_stop = change.si_code != CLD_CONTINUED;
    child->status = is_stop ? W_STOPCODE(change.si_status) : 0;
    if (is_stop)
      return true;
  }
  if (syscall(SYS_waitid, P_PID, child->id, &change, WEXITED | WNOHANG | WNOWAIT, &usage))
    return kill(child->id, 0) && errno == ESRCH; // A successor that its own parent has reaped.
  if (!change.si_pid)
    return false;
  child->status = change.si_code == CLD_EXITED ? W_EXITCODE(change.si_status, 0)
                                               : W_EXITCODE(0, change.si_status);
  child->peak_resident_size = (uint64_t)usage.ru_maxrss << 10;
  return true;
}

// A command that handles the signal exits normally, so nothing else would show the timeout.
static bool is_from_timeout(const siginfo_t *origin) {
  g_autofree char *path = g_strdup_printf("/proc/%d/comm", origin->si_pid), *name = NULL;
  return origin->si_code == SI_USER && g_file_get_contents(path, &name, NULL, NULL) &&
         g_str_equal(name, "timeout\n");
}

// Reaps the other children that have ended. The kernel hands orphans to init and to a subreaper. If
// a successor ends before the command, the service is over, so the command is told to end too.
static void reap_orphans(struct child *child) {
  for (;;) {
    siginfo_t ended = {.si_pid = 0};
    if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) || !ended.si_pid ||
        ended.si_pid == child->id)
      return;
    if (ended.si_pid == main_process(child)) {
      if (!child->is_told_to_end)
        kill(child->id, SIGTERM);
      child->is_told_to_end = true;
      return;
    }
    waitpid(ended.si_pid, NULL, 0);
    child->probe = ended.si_pid == child->probe ? 0 : child->probe;
  }
}

// Waits for a signal or a message to the service manager, and takes neither.
static void await_event(const struct child *child) {
  struct pollfd sources[] = {{.fd = child->signals, .events = POLLIN},
                             {.fd = notify_relay_socket(child->notify), .events = POLLIN}};
  poll(sources, G_N_ELEMENTS(sources), SUCCESSOR_CHECK_MILLISECONDS);
}

// Signals are relayed before we follow a stop, since one may be the SIGCONT that ends the stop.
// Messages are forwarded after the look at the command, so that none from before its end is missed.
void child_wait(struct child *child) {
  const sigset_t relayed = relayed_signals();
  siginfo_t origin;
  for (bool waits = false;;) {
    if (waits && child->notify)
      await_event(child);
    const int number =
        sigtimedwait(&relayed, &origin, waits && !child->notify ? NULL : &(struct timespec){0, 0});
    const bool changed = number < 0 && has_changed(child);
    notify_relay_forward(child->notify);
    if (number > 0 && number != SIGCHLD && (!child->probe || origin.si_pid != child->probe)) {
      child->has_timed_out |= is_from_timeout(&origin);
      relay(child, number, &origin);
    }
    if (changed && !WIFSTOPPED(child->status))
      return;
    reap_orphans(child);
    if (changed)
      follow_stop(child, WSTOPSIG(child->status));
    waits = number < 0 && !changed;
  }
}

bool child_has_successor(const struct child *child) { return main_process(child) != child->id; }

void child_pass_to_successor(struct child *child) {
  waitpid(child->id, NULL, WNOHANG);
  child->id = main_process(child);
  child->status = 0;
  child->is_told_to_end = false;
}

bool child_start(struct child *started, char **command, char **environment, const GArray *inherited,
                 GError **error) {
  sigset_t relayed = relayed_signals(), original;
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
    return FAILURE(error, "cannot start %s: %s", command[0], g_strerror(errno));
  sigprocmask(SIG_BLOCK, &relayed, &original);
  sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
  struct notify_relay *notify = notify_relay_new();
  const pid_t tool = getpid(), probe = fork();
  if (!probe)
    run_probe(sockets[1], tool);
  close(sockets[1]);
  pid_t child = probe < 0 ? probe : fork();
  if (child < 0)
    return FAILURE(error, "cannot start %s: %s", command[0], g_strerror(errno));
  if (!child) {
    prctl(PR_SET_PDEATHSIG, SIGKILL); // The one signal that we cannot pass on.
    signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &original, NULL);
    environment =
        service_variables_inherit(notify_relay_redirect(notify, g_strdupv(environment)), tool);
    const struct mp_exec_target target = {AT_FDCWD, command[0], true};
    execvpe(command[0], command, MP_ENVIRONMENT_FOR(target, environment));
    int cause = errno;
    fprintf(stderr, "memprof: %s: %s\n", command[0], g_strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
  }
  descriptors_give_up(inherited);
  notify_relay_set_main(notify, child);
  *started = (struct child){.id = child,
                            .probe = probe,
                            .probe_socket = sockets[0],
                            .notify = notify,
                            .signals = notify ? signalfd(-1, &relayed, SFD_CLOEXEC) : -1,
                            .original_mask = original};
  return true;
}

void child_stop_relaying(struct child *child) {
  close(child->probe_socket);
  if (child->probe) {
    kill(child->probe, SIGKILL); // It may have been stopped.
    waitpid(child->probe, NULL, 0);
  }
}

// The kernel lists children in the order of their arrival, and the command follows the probe.
pid_t command_of_tool(pid_t tool) {
  g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/children", tool, tool), *list = NULL;
  g_auto(GStrv) ids = g_strsplit(g_file_get_contents(path, &list, NULL, NULL) ? list : "", " ", 0);
  for (char **id = ids; *id && id[1]; id++) {
    g_autofree char *name_path = g_strdup_printf("/proc/%s/comm", *id), *name = NULL;
    if (g_file_get_contents(name_path, &name, NULL, NULL) && g_str_equal(name, PROBE_NAME "\n"))
      return (pid_t)g_ascii_strtoll(id[1], NULL, 10);
  }
  return 0;
}

// An exec renames the process and resets the runtime's signal handlers. We check the handler for
// SIGSTKFLT, which few programs set themselves.
bool child_has_kept_image(int folder, const struct mp_ledger_header *header) {
  enum { NAME_LENGTH = 15 };
  char status[MP_STATUS_CAPACITY];
  mp_status_read(folder, "status", status);
  g_autofree char *program = g_strndup(header->command, PATH_MAX),
                  *name = g_strdup_printf("Name:\t%.*s\n", NAME_LENGTH, mp_path_base_name(program));
  const char *caught = strstr(status, "\nSigCgt:");
  return mp_status_number(status, "PPid") == (uint64_t)getpid() && g_str_has_prefix(status, name) &&
         caught && g_ascii_strtoull(caught + sizeof "\nSigCgt:", NULL, 16) >> (SIGSTKFLT - 1) & 1;
}

void child_forget(const struct child *child) {
  waitpid(child->id, NULL, WNOHANG);
  const sigset_t relayed = relayed_signals();
  // Pending signals were meant for the command, and must not cut the report short.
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
