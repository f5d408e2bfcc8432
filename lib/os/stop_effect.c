#include "os/stop_effect.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/files.h"
#include "os/process.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <termios.h>

// Microseconds for which a running thread is not trusted: after we first see it, and after we have
// seen it in a call that a stop would cut.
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

// "running", or the number, the six arguments if it is in a call, the stack pointer and the PC.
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
};

// The fields follow the thread's name, which is in brackets and may have some too.
static struct thread_statistics read_statistics(const struct mp_thread_folder *folder) {
  enum { FROM_STATE_TO_TIMES = 11 };
  char text[1024];
  const char *fields = NULL;
  struct thread_statistics statistics = {0, {0, 0}};
  if (!read_text(folder, "stat", text, sizeof text))
    return statistics;
  for (const char *at = text; *(at = mp_text_find(at, ')')) && at[1]; at++)
    fields = at + 2;
  if (!fields)
    return statistics;
  statistics.state = *fields;
  for (int passed = 0; passed < FROM_STATE_TO_TIMES && *fields; fields++)
    passed += *fields == ' ';
  statistics.ticks.user = mp_text_read_decimal(&fields);
  fields += *fields == ' ';
  statistics.ticks.kernel = mp_text_read_decimal(&fields);
  return statistics;
}

char mp_thread_state(const struct mp_thread_folder *folder) {
  return read_statistics(folder).state;
}

static bool describe_file(const struct mp_thread_folder *folder, int descriptor,
                          struct stat *status) {
  char path[sizeof folder->path + 16] = "";
  return mp_append(path, sizeof path, "%sfd/%d", folder->path, descriptor) &&
         !MP_SYSTEM(newfstatat, AT_FDCWD, path, status, 0);
}

bool mp_is_memory_device(const struct mp_thread_folder *folder, int descriptor) {
  enum { ZERO = 5, FULL = 7, URANDOM = 9 }; // /dev/random lies between the last two.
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
  const int copy = folder->copy_descriptor(folder->context, descriptor);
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

// A read returns the part that it has if it waits for a least amount.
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

// The kernel's settings begin like libc's.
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

// For a call that returns as soon as there is anything to be had from its descriptor.
static enum mp_stop_effect effect_on_input(struct mp_stop_forecast *forecast,
                                           const struct mp_thread_folder *folder,
                                           int timeout_option) {
  const int descriptor = (int)forecast->call.arguments[0];
  struct stat status;
  if (!describe_file(folder, descriptor, &status))
    return MP_STOP_MAY_CUT_CALL;
  if (!S_ISSOCK(status.st_mode) && !is_terminal(&status)) // An eventfd and its like have no type.
    return S_ISCHR(status.st_mode) ? MP_STOP_MAY_CUT_CALL : MP_STOP_IS_UNNOTICED;
  const int copy = folder->copy_descriptor(folder->context, descriptor);
  if (copy < 0)
    return MP_STOP_MAY_CUT_CALL;
  const enum mp_stop_effect effect = S_ISSOCK(status.st_mode)
                                         ? effect_on_socket(forecast, copy, timeout_option)
                                         : effect_on_terminal(forecast, copy);
  MP_SYSTEM(close, copy);
  return effect;
}

// A small write to a pipe is done whole or not at all.
static enum mp_stop_effect effect_on_write(const struct mp_thread_call *call,
                                           const struct mp_thread_folder *folder) {
  return call->arguments[2] <= PIPE_BUF && mp_is_pipe(folder, (int)call->arguments[0])
             ? MP_STOP_IS_UNNOTICED
             : MP_STOP_SPLITS_WRITE;
}

// The kernel resumes these by itself, with what is left of their time.
static bool resumes_exactly(long number) {
  static const short calls[] = {
      SYS_futex,         SYS_futex_waitv, SYS_nanosleep, SYS_clock_nanosleep, MP_SYS_POLL,
      SYS_ppoll,         MP_SYS_SELECT,   SYS_pselect6,  MP_SYS_PAUSE,        SYS_wait4,
      SYS_rt_sigsuspend, SYS_waitid,      SYS_flock,     SYS_fcntl,           SYS_mq_timedreceive,
      SYS_mq_timedsend,  SYS_msgrcv,      SYS_msgsnd,    SYS_restart_syscall, SYS_openat};
  for (size_t index = 0; index < MP_COUNT(calls); index++)
    if (number == calls[index])
      return true;
  return false;
}

// For a thread in a sleep that signals interrupt.
static enum mp_stop_effect effect_on_wait(struct mp_stop_forecast *forecast,
                                          const struct mp_thread_folder *folder) {
  enum { RING_HAS_TIMEOUT = 1 << 3 };
  const long number = forecast->call.number;
  const uint64_t *arguments = forecast->call.arguments;
  const uint64_t flags = arguments[number == SYS_recvmsg || number == SYS_sendmsg ? 2 : 3];
  switch (number == MP_SYS_EPOLL_WAIT ? SYS_epoll_pwait : number) {
  case SYS_epoll_pwait:
    return with_timeout(forecast, (int)arguments[3] >= 0, (uint32_t)arguments[3]);
  case SYS_epoll_pwait2:
  case SYS_semtimedop:
    return with_timeout(forecast, arguments[3], 0);
  case SYS_semop:
    return MP_STOP_IS_UNNOTICED;
  case SYS_rt_sigtimedwait:
    return with_timeout(forecast, arguments[2], 0);
  case SYS_io_getevents: // It returns the events that it has.
    return arguments[1] > 1 ? MP_STOP_MAY_CUT_CALL : with_timeout(forecast, arguments[4], 0);
  case SYS_io_uring_enter: // So does this, or how many requests it has submitted.
    return (uint32_t)arguments[1] || (uint32_t)arguments[2] > 1
               ? MP_STOP_MAY_CUT_CALL
               : with_timeout(forecast, arguments[3] & RING_HAS_TIMEOUT, 0);
  case SYS_recvfrom:
  case SYS_recvmsg:
    return flags & MSG_WAITALL ? MP_STOP_MAY_CUT_CALL
                               : effect_on_input(forecast, folder, SO_RCVTIMEO);
  case SYS_read:
  case SYS_readv:
  case SYS_accept:
  case SYS_accept4:
    return effect_on_input(forecast, folder, SO_RCVTIMEO);
  case SYS_connect:
    return effect_on_input(forecast, folder, SO_SNDTIMEO);
  case SYS_write:
    return effect_on_write(&forecast->call, folder);
  case SYS_writev:
  case SYS_sendfile:
    return MP_STOP_SPLITS_WRITE;
  case SYS_sendto:
  case SYS_sendmsg:
    return flags & MP_UNREPEATABLE_SEND ? MP_STOP_MAY_CUT_CALL : MP_STOP_SPLITS_WRITE;
  default:
    return MP_STOP_MAY_CUT_CALL;
  }
}

// One that spends nearly all of its time in the kernel, and moves much data with each call, is
// probably in the middle of a transfer whenever it runs.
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
  if ((forecast->is_asleep = resumes_exactly(forecast->call.number)))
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
    // If it has woken between the two readings, it may still be in the call of the first.
    const bool has_just_woken = forecast->call.number >= 0 && statistics.state == 'R';
    forecast->effect = has_just_woken || now < forecast->distrusted_until || is_transferring
                           ? MP_STOP_MAY_CUT_CALL
                           : MP_STOP_MEETS_BUSY_THREAD;
  }
}
