#include "reach/threads.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/files.h"
#include "os/interruption.h"
#include "os/mapping.h"
#include "recorder/recorder.h"

#include <linux/futex.h>
#include <sys/ptrace.h>

// Microseconds. Stopping all threads may be slow on a loaded machine. A thread that stays in a
// risky call for a quarter of a second is probably blocked there, and waiting only delays the dump.
enum { STOP_TIMEOUT = 3000 * 1000, RISKY_CALL_TIMEOUT = 250 * 1000 };

static void nap(long microseconds) {
  MP_SYSTEM(nanosleep, (&(struct timespec){0, microseconds * 1000}), NULL);
}

// The helper's descriptors began as copies of the process's.
static int copy_descriptor(const void *stopper, int thread, int number) {
  return (void)stopper, (void)thread, (int)MP_SYSTEM(dup, number);
}

// The finishing code cannot receive the rest of a message that has room for control messages.
static bool expects_control_messages(const struct mp_system_call *call) {
  const uintptr_t place = call->arguments[1] + offsetof(struct msghdr, msg_control);
  return call->number == SYS_recvmsg && (!mp_is_readable(place) || *(void *const *)place);
}

static uint64_t finishing_code(const struct mp_stopper *stopper, const struct mp_tracee *tracee) {
  const uintptr_t frame =
      MP_STOPPED_SP(&tracee->found) - MP_RED_ZONE - sizeof(struct mp_finishing_frame);
  (void)stopper;
  return mp_is_readable(frame) && !expects_control_messages(&tracee->found.call)
             ? (uintptr_t)mp_finishing_code
             : 0;
}

void mp_threads_prepare(struct mp_threads *all, struct mp_range libc, bool is_process_ending) {
  all->stopper.process = mp_process_id();
  mp_append(all->stopper.folder, sizeof all->stopper.folder, "/proc/%d/", all->stopper.process);
  all->stopper.copy_descriptor = copy_descriptor;
  all->stopper.finishing_code = finishing_code;
  all->caller = (int)MP_SYSTEM(gettid);
  all->libc = libc;
  all->is_process_ending = is_process_ending;
}

void mp_threads_read_name(const struct mp_threads *all, int id, char *name, size_t size) {
  char path[64] = "", text[64];
  size_t length = 0;
  mp_append(path, sizeof path, "%stask/%d/comm", all->stopper.folder, id);
  length = mp_file_read(path, text, sizeof text, &length) ? 0 : length;
  mp_move(mp_fill(name, 0, size), text, mp_min(mp_excess(length, 1), size));
}

// Waits until a stop would do no harm. The later threads keep running meanwhile, since this thread
// may be waiting for one of them. In a process that is ending, a cut call can be hidden by parking.
static enum mp_stop_choice await_safe_moment(struct mp_stopper *stopper, struct mp_tracee *tracee) {
  const struct mp_threads *all = (const struct mp_threads *)stopper;
  for (const int64_t began = tracee->seen_at;
       tracee->forecast.effect == MP_STOP_MAY_CUT_CALL && !all->is_process_ending;
       nap(200), mp_stopper_observe(stopper, tracee->id))
    if (tracee->seen_at > began + RISKY_CALL_TIMEOUT || tracee->seen_at > all->deadline ||
        mp_stopper_has_ended(stopper, tracee->id))
      return MP_CHOOSE_GIVE_UP;
  return MP_CHOOSE_STOP;
}

static void wait_forever(void) {
  static const uint32_t never;
  for (;;)
    mp_enter_kernel(SYS_futex, (const long[6]){(long)&never, FUTEX_WAIT_PRIVATE});
}

// Makes the thread wait forever once it is released. The stack is aligned as after a call.
static void park(int id, struct mp_stopped_state state) {
  const uint64_t all_signals = UINT64_MAX;
  mp_stopped_send(&state, (uintptr_t)wait_forever,
                  mp_round_down(MP_STOPPED_SP(&state) - MP_RED_ZONE, 16) -
                      MP_CALLS_PUSH * sizeof(uintptr_t));
  MP_SYSTEM(ptrace, PTRACE_SETSIGMASK, id, sizeof all_signals, &all_signals);
  mp_stopped_write(id, &state);
}

// Whether the stop has ended a wait that could not be repaired.
static bool has_cut_call(const struct mp_tracee *tracee) {
  const struct mp_stop_forecast *forecast = &tracee->forecast;
  return !tracee->is_repaired && forecast->effect == MP_STOP_MAY_CUT_CALL && forecast->is_asleep &&
         forecast->call.pc == MP_STOPPED_PC(&tracee->found) && !tracee->found.call.will_restart;
}

// Reads another thread's mp_thread_transit, given its thread pointer.
static struct mp_range transit_of(uintptr_t pointer) {
  const uintptr_t place = (uintptr_t)&mp_thread_transit - (uintptr_t)mp_thread_pointer() + pointer;
  return mp_is_readable(pointer + (uintptr_t)mp_thread_mark_offset()) &&
                 !(pointer % MP_THREAD_POINTER_ALIGNMENT) && mp_is_thread_pointer(pointer) &&
                 mp_is_readable(place)
             ? *(const struct mp_range *)place
             : MP_NO_TRANSIT;
}

// While a thread is in a system call in libc, the program has nothing below the stack pointer.
static bool add_thread(struct mp_threads *all, const struct mp_tracee *tracee) {
  const struct mp_stopped_state *state = &tracee->found;
  const bool is_waiting =
      state->call.number >= 0 && mp_range_holds(all->libc, MP_STOPPED_PC(state));
  const bool has_vectors = !is_waiting || MP_CALLS_KEEP_VECTORS;
  const size_t general = sizeof *state / sizeof(uintptr_t),
               count = general + (has_vectors ? MP_VECTOR_WORDS : 0);
  MP_LIST_APPEND(&all->threads, struct mp_stopped_thread, tracee->id, state->thread_pointer,
                 MP_STOPPED_SP(state) - (is_waiting ? 0 : MP_RED_ZONE), all->registers.count, count,
                 transit_of(state->thread_pointer));
  uintptr_t *words = mp_list_add(&all->registers, count, sizeof *words);
  if (words)
    mp_move(words, state, sizeof *state);
  return words && (!has_vectors || mp_stopped_read_vectors(tracee->id, words + general));
}

// A thread whose call was cut is parked, so the call never returns. Without us it would not have
// returned before the end of the process either.
static enum memprof_marking stop_all(struct mp_threads *all) {
  struct mp_stopper *stopper = &all->stopper;
  bool succeeded = mp_stopper_stop_all(stopper, all->caller, await_safe_moment,
                                       all->deadline - mp_stopper_now()),
       is_in_realloc = false;
  while (mp_stopper_poll(stopper) && mp_stopper_now() < all->deadline)
    mp_tracee_await_event();
  MP_FOR_EACH_TRACEE(tracee, stopper) {
    if (tracee->state != MP_TRACEE_STOPPED)
      continue;
    succeeded &= add_thread(all, tracee);
    if (all->is_process_ending && has_cut_call(tracee))
      park(tracee->id, tracee->found);
  }
  MP_FOR_EACH_STOPPED(thread, all) {
    is_in_realloc |= thread->transit.start == MP_UNKNOWN_TRANSIT.start;
  }
  if (all->threads.has_failed || all->registers.has_failed || stopper->ids.has_failed)
    return MEMPROF_MARKING_NO_MEMORY;
  return !succeeded      ? MEMPROF_MARKING_UNSTOPPED
         : is_in_realloc ? MEMPROF_MARKING_IN_REALLOC
                         : MEMPROF_MARKING_DONE;
}

// The recorder is paused, so a thread that finishes its realloc begins no other.
enum memprof_marking mp_threads_stop(struct mp_threads *all) {
  for (all->deadline = mp_stopper_now() + STOP_TIMEOUT;; nap(1000)) {
    const enum memprof_marking outcome = stop_all(all);
    if (outcome != MEMPROF_MARKING_IN_REALLOC || mp_stopper_now() > all->deadline)
      return outcome;
    mp_threads_release(all);
  }
}

void mp_threads_park(const struct mp_threads *all) {
  MP_FOR_EACH_TRACEE(tracee, &all->stopper) {
    if (tracee->state == MP_TRACEE_STOPPED)
      park(tracee->id, tracee->stopped);
  }
}

// The kernel releases a thread that has still not stopped when the helper exits.
void mp_threads_release(struct mp_threads *all) {
  mp_stopper_release_all(&all->stopper, 0);
  mp_stopper_drop(&all->stopper);
  mp_list_drop(&all->threads);
  mp_list_drop(&all->registers);
}
