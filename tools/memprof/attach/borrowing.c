#include "attach/borrowing.h"

#include "attach/stub.h"
#include "os/call_table.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/rseq.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

// Microseconds for which only a thread that would not notice the stop is tried. Most processes have
// such a thread, so a short time is enough.
enum { PREFER_IDLE_TIME = 20 * 1000 };

// A lock waits with plain FUTEX_WAIT. Condition variables, semaphores and joins use
// FUTEX_WAIT_BITSET.
bool is_waiting_without_locks(const struct mp_tracee *tracee) {
  const struct mp_system_call *call = &tracee->stopped.call;
  return call->will_restart && (mp_call_traits(call->number).properties & MP_NO_LOCK ||
                                (call->number == SYS_futex &&
                                 (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET));
}

// Whether the code at `address` is the loader's, an allocator's or ours.
static bool may_hold_locks(const struct target *target, uint64_t address) {
  for (size_t index = 0; index < target->locking_code->len; index++)
    if (mp_range_holds(g_array_index(target->locking_code, struct mp_range, index), address))
      return true;
  const struct image_region *region = image_region_at(&target->live.image, address);
  return region && region->is_executable && strstr(region->path, "memprof") &&
         g_str_has_prefix(region->path, "/memfd:");
}

// Code with no frame of its own, such as a PLT stub, may have been called by an allocator, so its
// caller is checked too. An allocator may also call the vDSO to read the clock.
static bool runs_harmless_code(const struct target *target, const struct mp_stopped_state *state) {
  const struct process_image *image = &target->live.image;
  const struct image_region *region = image_region_at(image, MP_STOPPED_PC(state));
  return region && !g_str_equal(region->path, "[vdso]") &&
         !may_hold_locks(target, MP_STOPPED_PC(state)) &&
         !may_hold_locks(target, caller_of_leaf(image, state));
}

static uint64_t signal_set(const char *status, const char *field) {
  const char *line = strstr(status, field);
  return line ? strtoull(line + strlen(field), NULL, 16) : 0;
}

// A signal handler may have interrupted the allocator. While a handler runs, its signal is normally
// blocked and its signal frame is on the stack.
static bool may_be_in_handler(const struct target *target, const struct mp_tracee *tracee) {
  char status[MP_STATUS_CAPACITY];
  uint64_t words[4096];
  mp_stopper_read_status(target->live.image.threads, tracee->id, status);
  if (!(signal_set(status, "\nSigBlk:") & signal_set(status, "\nSigCgt:")))
    return false;
  const size_t count = image_read_words(&target->live.image, MP_STOPPED_SP(&tracee->stopped), words,
                                        MP_COUNT(words));
  for (size_t at = 0; at < count; at++)
    if (find_interrupted_pc(words, count, at, target->signal_return))
      return true;
  return false;
}

// A library's constructor, which runs under the loader's lock, may be waiting for the thread that
// we borrow. Our dlopen() would then deadlock.
bool is_loader_idle(const struct target *target) {
  pthread_mutex_t locks[LOADER_LOCKS];
  if (!image_read(&target->live.image, target->loader_locks, locks, sizeof locks))
    return true;
  for (size_t index = 0; index < LOADER_LOCKS; index++)
    if (locks[index].__data.__kind == PTHREAD_MUTEX_RECURSIVE && locks[index].__data.__lock)
      return false;
  return true;
}

bool may_be_forking(const struct target *target, const struct mp_tracee *tracee) {
  uint64_t words[128] = {MP_STOPPED_PC(&tracee->stopped),
                         caller_of_leaf(&target->live.image, &tracee->stopped)};
  if (is_waiting_without_locks(tracee) || !may_hold_locks(target, *words))
    return false;
  const size_t count = 2 + image_read_words(&target->live.image, MP_STOPPED_SP(&tracee->stopped),
                                            words + 2, MP_COUNT(words) - 2);
  for (size_t at = 0; at < count; at++)
    if (mp_range_holds(target->fork, mp_unsigned(words[at])))
      return true;
  return false;
}

// The kernel aborts an interrupted restartable sequence (rseq) when the thread resumes inside it.
// If the thread ran our stub first, the kernel would miss that.
static bool is_in_restartable_sequence(const struct target *target,
                                       const struct mp_tracee *tracee) {
  enum { GET_RSEQ_CONFIGURATION = 0x420f };
  const struct process_image *image = &target->live.image;
  uint64_t area[3] = {0}, current = 0;
  struct rseq_cs sequence;
  return ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, tracee->id, sizeof area, area) > 0 &&
         image_read(image, *area + offsetof(struct rseq, rseq_cs), &current, sizeof current) &&
         image_read(image, current, &sequence, sizeof sequence) &&
         MP_STOPPED_PC(&tracee->stopped) - sequence.start_ip < sequence.post_commit_offset;
}

static bool can_borrow(const struct target *target, const struct mp_tracee *tracee,
                       bool calls_libc) {
  return !tracee->signal && stub_can_borrow(tracee) &&
         !is_in_restartable_sequence(target, tracee) &&
         (!calls_libc ||
          ((is_waiting_without_locks(tracee) || runs_harmless_code(target, &tracee->stopped)) &&
           !may_be_in_handler(target, tracee) && is_loader_idle(target)));
}

bool borrow_thread(const struct target *target, bool calls_libc, int64_t began,
                   struct mp_tracee **borrowed, GError **error) {
  struct mp_stopper *threads = target->live.image.threads;
  const struct mp_tracee *risky = NULL;
  bool has_stopped_any = false;
  for (int64_t waited; (waited = mp_stopper_now() - began) < ATTACH_TIMEOUT; g_usleep(500)) {
    g_autoptr(GArray) ids = list_thread_ids(threads);
    size_t refusals = 0;
    for (size_t index = 0; index < ids->len && (!calls_libc || is_loader_idle(target)); index++) {
      struct mp_tracee *thread = observe_thread(threads, g_array_index(ids, int, index));
      if (!may_be_stopped(thread, waited) ||
          (waited < PREFER_IDLE_TIME && thread->forecast.effect != MP_STOP_IS_UNNOTICED)) {
        risky = thread->forecast.effect == MP_STOP_MAY_CUT_CALL ? thread : risky;
        continue;
      }
      const int failure = mp_stopper_stop_one(threads, thread, mp_stopper_now() + ATTACH_TIMEOUT);
      if (failure == ETIMEDOUT) // Only the exit of our tracer thread can release it now.
        return FAILURE(error, "a thread of it does not stop, as when it waits for a disk");
      if (!failure && can_borrow(target, thread, calls_libc))
        return *borrowed = thread, true;
      refusals += failure == EPERM;
      has_stopped_any |= !failure;
      mp_tracee_release(thread);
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
