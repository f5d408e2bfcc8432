#include "os/stop_effect.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/call_table.h"
#include "os/files.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <termios.h>

// Microseconds for which a running thread counts as unsafe to stop. After we first see it, we need
// a few observations to catch it in a risky call. After we have caught it, it will probably make
// the same call again.
enum { FIRST_WATCH = 2 * 1000, WATCH_AFTER_RISK = 100 * 1000 };

// Major numbers, from the kernel's list of devices.
enum { MEMORY_DEVICES = 1, CONSOLES = 4, TERMINAL_ALIASES = 5, PSEUDO_TERMINALS = 136 };

static bool read_text(const struct mp_thread_folder *folder, const char *name, char *text,
                      size_t capacity) {
  char path[sizeof folder->path + 16] = "";
  size_t size;
  return mp_append(path, sizeof path, "%s%s", folder->path, name) &&
         !mp_file_read(path, text, capacity, &size);
}

// The file has "running", or else the call's number, its six arguments, the stack pointer and the
// PC. Outside a call, the number is -1 and there are no arguments.
bool mp_thread_call_read(const struct mp_thread_folder *folder, struct mp_thread_call *call) {
  char text[256];
  uint64_t words[8] = {0};
  size_t count = 0;
  *call = (struct mp_thread_call){.number = -1};
  if (!read_text(folder, "syscall", text, sizeof text))
    return false;
  if (mp_text_after(text, "running"))
    return true;
  const bool is_in_call = *text != '-';
  const char *at = text + !is_in_call;
  const uint64_t number = mp_text_read_decimal(&at);
  for (; count < MP_COUNT(words) && (at = mp_text_after(at, " 0x")); count++)
    for (; *at > ' '; at++)
      words[count] = words[count] << 4 | (uint64_t)(*at - (*at > '9' ? 'a' - 10 : '0'));
  if (count != (is_in_call ? MP_COUNT(words) : 2))
    return false;
  *call = (struct mp_thread_call){.is_waiting = true,
                                  .number = is_in_call ? (long)number : -1,
                                  .sp = words[count - 2],
                                  .pc = words[count - 1]};
  mp_move(call->arguments, words, (count - 2) * sizeof *words);
  return true;
}

struct thread_statistics {
  char state;
  struct mp_cpu_ticks ticks;
  bool has_no_memory;
};

static const char *skip_fields(const char *fields, int count) {
  for (; count && *fields; fields++)
    count -= *fields == ' ';
  return fields;
}

// Parses the `stat` file. The fields follow the thread's name, which is in parentheses and may
// contain some too.
static struct thread_statistics read_statistics(const struct mp_thread_folder *folder) {
  enum { FROM_STATE_TO_TIMES = 11, FROM_STATE_TO_SIZE = 20 };
  char text[1024];
  const char *fields = NULL;
  struct thread_statistics statistics = {0, {0, 0}, false};
  if (!read_text(folder, "stat", text, sizeof text))
    return statistics;
  for (const char *at = text; *(at = mp_text_find(at, ')')) && at[1]; at++)
    fields = at + 2;
  if (!fields)
    return statistics;
  statistics.state = *fields;
  statistics.has_no_memory = *skip_fields(fields, FROM_STATE_TO_SIZE) == '0';
  fields = skip_fields(fields, FROM_STATE_TO_TIMES);
  statistics.ticks.user = mp_text_read_decimal(&fields);
  fields += *fields == ' ';
  statistics.ticks.kernel = mp_text_read_decimal(&fields);
  return statistics;
}

char mp_thread_state(const struct mp_thread_folder *folder) {
  return read_statistics(folder).state;
}

bool mp_thread_is_exiting(const struct mp_thread_folder *folder) {
  const struct thread_statistics now = read_statistics(folder);
  return now.state == 'Z' || now.state == 'X' || now.has_no_memory;
}

uint64_t mp_thread_count_sleeps(const struct mp_thread_folder *folder) {
  char path[sizeof folder->path + 16] = "", status[MP_STATUS_CAPACITY];
  mp_append(path, sizeof path, "%sstatus", folder->path);
  mp_status_read(AT_FDCWD, path, status);
  return mp_status_number(status, "voluntary_ctxt_switches");
}

static bool describe_file(const struct mp_thread_folder *folder, int descriptor,
                          struct stat *status) {
  char path[sizeof folder->path + 16] = "";
  return mp_append(path, sizeof path, "%sfd/%d", folder->path, descriptor) &&
         !MP_SYSTEM(newfstatat, AT_FDCWD, path, status, 0);
}

bool mp_is_memory_device(const struct mp_thread_folder *folder, int descriptor) {
  enum { ZERO = 5, FULL = 7, URANDOM = 9 }; // Minor numbers. /dev/random is 8.
  struct stat status;
  if (!describe_file(folder, descriptor, &status) || !S_ISCHR(status.st_mode))
    return false;
  const unsigned number = minor(status.st_rdev);
  return major(status.st_rdev) == MEMORY_DEVICES &&
         (number == ZERO || (number >= FULL && number <= URANDOM));
}

bool mp_is_pipe(const struct mp_thread_folder *folder, int descriptor) {
  struct stat status;
  return describe_file(folder, descriptor, &status) && S_ISFIFO(status.st_mode);
}

bool mp_is_stream_socket(const struct mp_thread_folder *folder, int descriptor) {
  const int copy = folder->copy_descriptor(folder->context, folder->id, descriptor);
  if (copy < 0)
    return false;
  int type = 0;
  socklen_t size = sizeof type;
  MP_SYSTEM(getsockopt, copy, SOL_SOCKET, SO_TYPE, &type, &size);
  MP_SYSTEM(close, copy);
  return type == SOCK_STREAM;
}

static enum mp_stop_effect with_timeout(struct mp_stop_forecast *forecast, bool has_timeout,
                                        uint64_t milliseconds) {
  forecast->timeout = milliseconds;
  return has_timeout ? MP_STOP_RESTARTS_TIMEOUT : MP_STOP_IS_UNNOTICED;
}

// With SO_RCVLOWAT above 1, a stop makes a read return fewer bytes than that minimum.
static enum mp_stop_effect effect_on_socket(struct mp_stop_forecast *forecast, int socket,
                                            int timeout_option) {
  struct timeval timeout = {0, 0};
  int least = 1;
  socklen_t timeout_size = sizeof timeout, least_size = sizeof least;
  if (MP_SYSTEM(getsockopt, socket, SOL_SOCKET, timeout_option, &timeout, &timeout_size) ||
      MP_SYSTEM(getsockopt, socket, SOL_SOCKET, SO_RCVLOWAT, &least, &least_size) || least > 1)
    return MP_STOP_MAY_CUT_CALL;
  return with_timeout(forecast, timeout.tv_sec || timeout.tv_usec,
                      (uint64_t)(timeout.tv_sec * 1000 + timeout.tv_usec / 1000));
}

// TCGETS fills in the kernel's struct termios, which begins like libc's.
static enum mp_stop_effect effect_on_terminal(struct mp_stop_forecast *forecast, int terminal) {
  struct termios settings;
  if (MP_SYSTEM(ioctl, terminal, TCGETS, &settings))
    return MP_STOP_MAY_CUT_CALL;
  if (settings.c_lflag & ICANON)
    return MP_STOP_IS_UNNOTICED;
  return settings.c_cc[VMIN] > 1
             ? MP_STOP_MAY_CUT_CALL
             : with_timeout(forecast, !settings.c_cc[VMIN], (uint64_t)settings.c_cc[VTIME] * 100);
}

static bool is_terminal(const struct stat *status) {
  const unsigned number = major(status->st_rdev);
  return S_ISCHR(status->st_mode) &&
         (number == CONSOLES || number == TERMINAL_ALIASES || number == PSEUDO_TERMINALS);
}

// The effect on a call that returns as soon as its descriptor is ready.
static enum mp_stop_effect effect_on_input(struct mp_stop_forecast *forecast,
                                           const struct mp_thread_folder *folder,
                                           int timeout_option) {
  const int descriptor = (int)forecast->call.arguments[0];
  struct stat status;
  if (!describe_file(folder, descriptor, &status))
    return MP_STOP_MAY_CUT_CALL;
  if (!S_ISSOCK(status.st_mode) && !is_terminal(&status)) // An eventfd has no file type.
    return S_ISCHR(status.st_mode) ? MP_STOP_MAY_CUT_CALL : MP_STOP_IS_UNNOTICED;
  const int copy = folder->copy_descriptor(folder->context, folder->id, descriptor);
  if (copy < 0)
    return MP_STOP_MAY_CUT_CALL;
  const enum mp_stop_effect effect = S_ISSOCK(status.st_mode)
                                         ? effect_on_socket(forecast, copy, timeout_option)
                                         : effect_on_terminal(forecast, copy);
  MP_SYSTEM(close, copy);
  return effect;
}

// The effect on a thread in an interruptible sleep, in a call that the kernel does not resume.
static enum mp_stop_effect effect_on_wait(struct mp_stop_forecast *forecast,
                                          const struct mp_thread_folder *folder) {
  enum { RING_HAS_TIMEOUT = 1 << 3 }; // IORING_ENTER_EXT_ARG
  const long number = forecast->call.number;
  const struct mp_call_traits traits = mp_call_traits(number);
  const uint64_t *arguments = forecast->call.arguments,
                 flags = mp_call_argument(arguments, traits.flags),
                 timeout = mp_call_argument(arguments, traits.timeout);
  // A stop makes these calls return the events that they have, or what they have submitted.
  if ((number == SYS_io_getevents && arguments[1] > 1) ||
      (number == SYS_io_uring_enter && ((uint32_t)arguments[1] || (uint32_t)arguments[2] > 1)))
    return MP_STOP_MAY_CUT_CALL;
  if (traits.properties & MP_MILLISECONDS)
    return with_timeout(forecast, (int)timeout >= 0, (uint32_t)timeout);
  if (traits.properties & MP_RESTARTS)
    return with_timeout(forecast, number == SYS_io_uring_enter ? flags & RING_HAS_TIMEOUT : timeout,
                        0);
  if (traits.properties & MP_INPUT && !(flags & MSG_WAITALL))
    return effect_on_input(forecast, folder, number == SYS_connect ? SO_SNDTIMEO : SO_RCVTIMEO);
  // A small write to a pipe is atomic.
  if (number == SYS_write && arguments[2] <= PIPE_BUF && mp_is_pipe(folder, (int)arguments[0]))
    return MP_STOP_IS_UNNOTICED;
  return traits.properties & MP_OUTPUT && !(flags & MP_UNREPEATABLE_SEND) ? MP_STOP_SPLITS_WRITE
                                                                          : MP_STOP_MAY_CUT_CALL;
}

// A thread that spends nearly all its time in the kernel, and moves much data with each call, is
// probably in the middle of a transfer whenever it runs. A few ticks are needed to judge, and about
// the last second counts.
static bool makes_long_transfers(struct mp_stop_forecast *forecast,
                                 const struct mp_thread_folder *folder,
                                 struct thread_statistics now) {
  enum { FEWEST_TICKS = 3, RECENT_TICKS = 100, KERNEL_TO_USER = 8, LONG_TRANSFER = 16 * MP_KIB };
  uint64_t user = forecast->recent.user + mp_excess(now.ticks.user, forecast->total.user),
           kernel = forecast->recent.kernel + mp_excess(now.ticks.kernel, forecast->total.kernel);
  char text[512] = "\n";
  while (user + kernel > RECENT_TICKS)
    user /= 2, kernel /= 2;
  forecast->total = now.ticks;
  forecast->recent = (struct mp_cpu_ticks){user, kernel};
  return kernel >= FEWEST_TICKS && kernel > KERNEL_TO_USER * user &&
         read_text(folder, "io", text + 1, sizeof text - 1) &&
         (mp_status_number(text, "rchar") + mp_status_number(text, "wchar")) / LONG_TRANSFER >
             mp_status_number(text, "syscr") + mp_status_number(text, "syscw");
}

void mp_stop_forecast_update(struct mp_stop_forecast *forecast,
                             const struct mp_thread_folder *folder, uint64_t now) {
  forecast->distrusted_until = forecast->distrusted_until ?: now + FIRST_WATCH;
  forecast->effect = MP_STOP_IS_UNNOTICED;
  const bool is_known = mp_thread_call_read(folder, &forecast->call);
  if ((forecast->is_asleep = mp_call_traits(forecast->call.number).properties & MP_RESUMES))
    return;
  const struct thread_statistics statistics = read_statistics(folder);
  forecast->is_asleep = forecast->call.number >= 0 && statistics.state == 'S';
  if (statistics.state == 'T' || statistics.state == 'Z' || statistics.state == 'X')
    return;
  if (!is_known) {
    forecast->effect = MP_STOP_MAY_CUT_CALL;
  } else if (forecast->is_asleep) {
    forecast->effect = effect_on_wait(forecast, folder);
    if (forecast->effect == MP_STOP_MAY_CUT_CALL)
      forecast->distrusted_until = now + WATCH_AFTER_RISK;
  } else {
    const bool is_transferring = makes_long_transfers(forecast, folder, statistics);
    // A thread that woke between reading `syscall` and `stat` may still be in that call.
    const bool has_just_woken = forecast->call.number >= 0 && statistics.state == 'R';
    forecast->effect = has_just_woken || now < forecast->distrusted_until || is_transferring
                           ? MP_STOP_MAY_CUT_CALL
                           : MP_STOP_MEETS_BUSY_THREAD;
  }
}
