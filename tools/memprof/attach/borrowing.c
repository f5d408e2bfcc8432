#include "attach/borrowing.h"

#include "attach/stub.h"
#include "os/newer_kernels.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/rseq.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

// Microseconds. At first only a thread that is waiting will do.
enum { CHOOSY_TIME = 20 * 1000 };

// No allocator waits in these with a lock. A futex is a lock's unless it has a bit set, as those
// of condition variables, semaphores and joins have.
bool is_waiting_without_locks(const struct tracee *tracee) {
  const struct mp_system_call *call = &tracee->stopped.call;
  static const unsigned short calls[] = {
      SYS_read,           SYS_readv,           SYS_recvfrom,       SYS_recvmsg,
      SYS_recvmmsg,       SYS_accept,          SYS_accept4,        SYS_write,
      SYS_writev,         SYS_sendto,          SYS_sendmsg,        SYS_connect,
      MP_SYS_POLL,        SYS_ppoll,           MP_SYS_SELECT,      SYS_pselect6,
      MP_SYS_EPOLL_WAIT,  SYS_epoll_pwait,     SYS_epoll_pwait2,   SYS_nanosleep,
      MP_SYS_PAUSE,       SYS_clock_nanosleep, SYS_rt_sigsuspend,  SYS_rt_sigtimedwait,
      SYS_wait4,          SYS_waitid,          SYS_flock,          SYS_fcntl,
      SYS_msgrcv,         SYS_semop,           SYS_semtimedop,     SYS_mq_timedreceive,
      SYS_io_getevents,   SYS_sendfile,        SYS_io_uring_enter, SYS_openat,
      SYS_restart_syscall};
  if (!call->will_restart)
    return false;
  for (size_t index = 0; index < G_N_ELEMENTS(calls); index++)
    if (call->number == calls[index])
      return true;
  return call->number == SYS_futex && (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
}

static bool is_delicate(const struct target *target, uint64_t address) {
  for (size_t index = 0; index < target->delicate->len; index++)
    if (mp_range_holds(g_array_index(target->delicate, struct mp_range, index), address))
      return true;
  const struct mapping *mapping = mapping_at(&target->process.space, address);
  return mapping && mapping->is_executable && strstr(mapping->path, "memprof") &&
         g_str_has_prefix(mapping->path, "/memfd:");
}

// What has no frame of its own, such as a stub, may have been called by an allocator. So may the
// kernel's code for reading the clock.
static bool runs_harmless_code(const struct target *target, const struct mp_stopped_state *state) {
  const struct address_space *space = &target->process.space;
  const struct mapping *mapping = mapping_at(space, MP_STOPPED_PC(state));
  return mapping && !g_str_equal(mapping->path, "[vdso]") &&
         !is_delicate(target, MP_STOPPED_PC(state)) &&
         !is_delicate(target, caller_of_leaf(space, state));
}

static uint64_t signal_set(const char *status, const char *field) {
  const char *line = strstr(status, field);
  return line ? strtoull(line + strlen(field), NULL, 16) : 0;
}

// A handler may have interrupted anything. Its signal is blocked, and its frame on the stack.
static bool may_be_in_handler(const struct target *target, const struct tracee *tracee) {
  char status[MP_STATUS_CAPACITY];
  uint64_t words[4096];
  monitor_thread_status(&target->monitor, tracee->id, status);
  if (!(signal_set(status, "\nSigBlk:") & signal_set(status, "\nSigCgt:")))
    return false;
  const ssize_t size = pread(target->process.space.memory, words, sizeof words,
                             (off_t)mp_round_down(MP_STOPPED_SP(&tracee->stopped), sizeof *words));
  const size_t count = (size_t)MAX(size, 0) / sizeof *words;
  for (size_t at = 0; at < count; at++)
    if (find_interrupted_pc(words, count, at, target->signal_return))
      return true;
  return false;
}

// A constructor may be waiting for the very thread that would then wait for the loader.
bool is_loader_idle(const struct target *target) {
  pthread_mutex_t locks[LOADER_LOCKS];
  if (!memory_read(&target->process.space, target->loader_locks, locks, sizeof locks))
    return true;
  for (size_t index = 0; index < LOADER_LOCKS; index++)
    if (locks[index].__data.__kind == PTHREAD_MUTEX_RECURSIVE && locks[index].__data.__lock)
      return false;
  return true;
}

bool may_be_forking(const struct target *target, const struct tracee *tracee) {
  uint64_t words[128] = {MP_STOPPED_PC(&tracee->stopped),
                         caller_of_leaf(&target->process.space, &tracee->stopped)};
  if (is_waiting_without_locks(tracee) || !is_delicate(target, *words))
    return false;
  const ssize_t size =
      pread(target->process.space.memory, words + 2, sizeof words - 2 * sizeof *words,
            (off_t)mp_round_down(MP_STOPPED_SP(&tracee->stopped), sizeof *words));
  for (size_t at = 0; at < 2 + (size_t)MAX(size, 0) / sizeof *words; at++)
    if (mp_range_holds(target->fork, mp_unsigned(words[at])))
      return true;
  return false;
}

// The kernel would abort it on the thread's way back, but not once the thread has been elsewhere.
static bool is_in_restartable_sequence(const struct target *target, const struct tracee *tracee) {
  enum { GET_RSEQ_CONFIGURATION = 0x420f };
  const struct address_space *space = &target->process.space;
  uint64_t area[3] = {0}, current = 0;
  struct rseq_cs sequence;
  return ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, tracee->id, sizeof area, area) > 0 &&
         memory_read(space, *area + offsetof(struct rseq, rseq_cs), &current, sizeof current) &&
         memory_read(space, current, &sequence, sizeof sequence) &&
         MP_STOPPED_PC(&tracee->stopped) - sequence.start_ip < sequence.post_commit_offset;
}

static bool will_do(const struct target *target, const struct tracee *tracee, bool calls_libc) {
  return !tracee->signal && stub_can_borrow(tracee) &&
         !is_in_restartable_sequence(target, tracee) &&
         (!calls_libc ||
          ((is_waiting_without_locks(tracee) || runs_harmless_code(target, &tracee->stopped)) &&
           !may_be_in_handler(target, tracee) && is_loader_idle(target)));
}

bool borrow_thread(const struct target *target, bool calls_libc, gint64 began,
                   struct tracee *tracee, GError **error) {
  const struct watched_thread *risky = NULL;
  bool has_stopped_any = false;
  for (gint64 waited; (waited = g_get_monotonic_time() - began) < TRACING_PATIENCE; g_usleep(500)) {
    g_autoptr(GArray) ids = list_threads(target->monitor.folder);
    size_t refusals = 0;
    for (size_t index = 0; index < ids->len && (!calls_libc || is_loader_idle(target)); index++) {
      const struct watched_thread *thread =
          watch_thread(&target->process.watch, g_array_index(ids, pid_t, index));
      if (!may_be_stopped(thread, waited) ||
          (waited < CHOOSY_TIME && thread->forecast.effect != MP_STOP_IS_UNNOTICED)) {
        risky = thread->forecast.effect == MP_STOP_MAY_CUT_CALL ? thread : risky;
        continue;
      }
      if (!tracee_stop(tracee, &target->process, thread->id)) {
        if (errno == ETIMEDOUT) // Only the end of this thread of ours lets it go.
          return FAILURE(error, "a thread of it does not stop, as when it waits for a disk");
        refusals += errno == EPERM;
      } else if (will_do(target, tracee, calls_libc)) {
        return true;
      } else {
        has_stopped_any = true;
      }
      tracee_release(tracee);
    }
    if (!target_is_there(target))
      return FAILURE(error, "it has ended or called exec");
    if (refusals == ids->len)
      return FAILURE(error, "no permission to trace it, or it has another tracer; try with sudo");
  }
  g_autofree char *risk = risky && !has_stopped_any ? describe_risk(risky) : NULL;
  return FAILURE(
      error, GAVE_UP,
      risk ?: "it was loading a library, or no thread was outside libc and the allocator");
}
