#include "launch/init_role.h"

#include "os/process.h"
#include "os/stop_effect.h"
#include "support/proc_file.h"

#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/uio.h>

// A running thread is observed until it sleeps or has used a tick of CPU time: for a second at
// most.
enum { OBSERVATIONS = 500, OBSERVATION_MICROSECONDS = 2000 };

// A terminal sends SIGINT and SIGQUIT straight to the command, so there the runtime must discard
// them. That is second best, because its handler interrupts a sleep.
mp_signal_set init_unhandled_signals(void) {
#define BIT(name) mp_signal_bit(SIG##name)
  if (!is_init())
    return 0;
  const int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (terminal >= 0)
    close(terminal);
  return BIT(HUP) | BIT(TERM) | BIT(USR1) | BIT(USR2) | BIT(PWR) |
         (terminal < 0 ? BIT(INT) | BIT(QUIT) : 0);
}

// What a thread's files in /proc say at one moment.
struct observation {
  mp_signal_set wanted; // Caught or blocked.
  uint64_t sleeps, ticks;
};

// Returns a set of signals from the text of a status file. It has all if the field is absent.
static mp_signal_set signals_in(const char *status, const char *field) {
  const char *at = strstr(status, field);
  return at ? g_ascii_strtoull(at + strlen(field), NULL, 16) : MP_ALL_SIGNALS;
}

// Returns a thread's CPU time. Fields are counted from the end of its name, which may have spaces.
static uint64_t ticks_of(const struct mp_thread_folder *thread) {
  enum { USER_TIME = 14, FIELDS_TO_NAME = 2 };
  g_autofree char *path = g_strconcat(thread->path, "stat", NULL);
  char text[4 * MP_KIB], *end;
  read_proc_file(AT_FDCWD, path, text, sizeof text);
  const char *at = strrchr(text, ')');
  for (int field = FIELDS_TO_NAME; at && field < USER_TIME; field++)
    at = strchr(at + 1, ' ');
  const uint64_t user = g_ascii_strtoull(at ?: "", &end, 10);
  return user + g_ascii_strtoull(end, NULL, 10);
}

static struct observation observe(const struct mp_thread_folder *thread) {
  g_autofree char *path = g_strconcat(thread->path, "status", NULL);
  char status[MP_STATUS_CAPACITY];
  mp_status_read(AT_FDCWD, path, status);
  return (struct observation){signals_in(status, "\nSigCgt:") | signals_in(status, "\nSigBlk:"),
                              mp_status_number(status, "voluntary_ctxt_switches"),
                              ticks_of(thread)};
}

// Whether a thread is in sigtimedwait() for the signal, or may be.
static bool awaits(const struct mp_thread_folder *thread, const struct mp_thread_call *call,
                   mp_signal_set signal) {
  mp_signal_set set = MP_ALL_SIGNALS;
  if (call->number != SYS_rt_sigtimedwait)
    return false;
  process_vm_readv(thread->id, &(struct iovec){&set, sizeof set}, 1,
                   &(struct iovec){(void *)call->arguments[0], sizeof set}, 1, 0);
  return set & signal;
}

// Whether the signal would certainly take its default action in this thread. Inside sigtimedwait(),
// /proc shows the awaited signals as unblocked. So the mask counts only if the thread, with no new
// sleep in between, is then seen to wait in another call or to use CPU time.
static bool takes_default_action(const struct mp_thread_folder *thread, mp_signal_set signal) {
  struct observation first = observe(thread);
  for (int count = 0; count < OBSERVATIONS && !(first.wanted & signal); count++) {
    struct mp_thread_call call;
    if (!mp_thread_call_read(thread, &call) || (call.is_waiting && awaits(thread, &call, signal)))
      return false;
    const struct observation now = observe(thread);
    if (now.wanted & signal || now.sleeps != first.sleeps)
      first = now;
    else if (call.is_waiting || now.ticks > first.ticks)
      return true;
    g_usleep(OBSERVATION_MICROSECONDS);
  }
  return false;
}

// The default action of SIGCONT, SIGURG and SIGWINCH does no harm.
bool init_would_ignore(pid_t command, int number) {
  if (!is_init() || number == SIGCONT || number == SIGURG || number == SIGWINCH)
    return false;
  g_autofree char *folder = g_strdup_printf("/proc/%d/task", command),
                  *own = g_file_read_link("/proc/self", NULL);
  // A /proc that was mounted for another PID namespace has other processes under our ids.
  g_autoptr(GDir) threads = g_strcmp0(own, "1") ? NULL : g_dir_open(folder, 0, NULL);
  for (const char *name; threads && (name = g_dir_read_name(threads));) {
    struct mp_thread_folder thread = {.id = (int)g_ascii_strtoll(name, NULL, 10)};
    g_snprintf(thread.path, sizeof thread.path, "%s/%s/", folder, name);
    if (!mp_thread_is_exiting(&thread) && takes_default_action(&thread, mp_signal_bit(number)))
      return true;
  }
  return false;
}

bool init_kill_others(void) { return is_init() && !kill(-1, SIGKILL); }
