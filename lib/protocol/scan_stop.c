#include "protocol/scan_stop.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/files.h"
#include "os/interruption.h"
#include "os/system_call.h"

#include <linux/futex.h>
#include <sys/ptrace.h>

// Microseconds. Stopping all threads may be slow on a loaded machine. A thread that stays in a
// risky call for a quarter of a second is probably blocked there, and waiting only delays the dump.
enum { STOP_TIMEOUT = 3000 * 1000, RISKY_CALL_TIMEOUT = 250 * 1000 };

// How often the threads that are in realloc are stepped on before all get to run. One of the
// stopped threads may hold a lock that they need.
enum { STEPS_IN_REALLOC = 200 };

static void nap(long microseconds) {
  MP_SYSTEM(nanosleep, (&(struct timespec){0, microseconds * 1000}), NULL);
}

// The finishing code cannot receive the rest of a message that has room for control messages.
static bool expects_control_messages(struct mp_word_source memory,
                                     const struct mp_system_call *call) {
  const uintptr_t place = mp_untagged(call->arguments[1]) + offsetof(struct msghdr, msg_control);
  uintptr_t room;
  return call->number == SYS_recvmsg && (!memory.read(memory.context, place, &room) || room);
}

// Implements the stopper's function of this name.
static uint64_t finishing_code(const struct mp_stopper *stopper, const struct mp_tracee *tracee) {
  const struct mp_threads *all = (const struct mp_threads *)stopper;
  uintptr_t frame = MP_STOPPED_SP(&tracee->found) - MP_RED_ZONE - sizeof(struct mp_finishing_frame);
  return all->memory.read(all->memory.context, mp_round_down(frame, sizeof frame), &frame) &&
                 !expects_control_messages(all->memory, &tracee->found.call)
             ? all->finishing_code
             : 0;
}

void mp_threads_read_name(const struct mp_threads *all, struct mp_stopped_thread *thread) {
  char path[64] = "", text[64];
  size_t length = 0;
  mp_append(path, sizeof path, "%stask/%d/comm", all->stopper.folder, thread->id);
  length = mp_file_read(path, text, sizeof text, &length) ? 0 : length;
  mp_move(thread->name, text, mp_min(mp_excess(length, 1), sizeof thread->name - 1));
}

// Whether a stop would disturb the thread's wait by more than the pause itself does.
static bool is_better_left(const struct mp_stop_forecast *forecast) {
  enum { SHORT_TIMEOUT = 20 }; // Milliseconds.
  return forecast->is_asleep && forecast->effect >= MP_STOP_RESTARTS_TIMEOUT &&
         (forecast->effect > MP_STOP_RESTARTS_TIMEOUT || forecast->timeout - 1 >= SHORT_TIMEOUT);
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

// Reads a stopped thread's mp_thread_transit.
static struct mp_range transit_of(const struct mp_threads *all, const struct mp_tracee *tracee) {
  const struct mp_thread_layout *layout = &all->layout;
  const uintptr_t pointer = tracee->found.thread_pointer,
                  place = pointer + (uintptr_t)layout->transit_offset;
  return layout->transit_offset && pointer && !(pointer % MP_THREAD_POINTER_ALIGNMENT) &&
                 mp_is_thread_pointer(all->memory, pointer, layout->first_thread,
                                      layout->mark_offset)
             ? (struct mp_range){mp_word_at(all->memory, place),
                                 mp_word_at(all->memory, place + sizeof place)}
             : (struct mp_range){0, 0};
}

// While a thread is in a system call in libc, the program has nothing below the stack pointer.
bool mp_threads_add(struct mp_threads *all, const struct mp_tracee *tracee) {
  const struct mp_stopped_state *state = &tracee->found;
  const bool is_waiting =
      state->call.number >= 0 && mp_range_holds(all->libc, MP_STOPPED_PC(state));
  const bool has_vectors = !is_waiting || MP_CALLS_KEEP_VECTORS;
  const size_t general = sizeof *state / sizeof(uintptr_t),
               count = general + (has_vectors ? MP_VECTOR_WORDS : 0);
  struct mp_stopped_thread *thread = mp_list_add(&all->threads, 1, sizeof *thread);
  if (!thread)
    return false;
  *thread = (struct mp_stopped_thread){.id = tracee->id,
                                       .pointer = state->thread_pointer,
                                       .stack_in_use =
                                           MP_STOPPED_SP(state) - (is_waiting ? 0 : MP_RED_ZONE),
                                       .first_register = all->registers.count,
                                       .register_count = count,
                                       .general_count = sizeof state->registers / sizeof(uintptr_t),
                                       .sp = MP_STOPPED_SP(state),
                                       .pc = MP_STOPPED_PC(state),
                                       .call = state->call.number,
                                       .transit = transit_of(all, tracee)};
  mp_threads_read_name(all, thread);
  uintptr_t *words = mp_list_add(&all->registers, count, sizeof *words);
  if (words)
    mp_move(words, state, sizeof *state);
  return words && (!has_vectors || mp_stopped_read_vectors(tracee->id, words + general));
}

// Lists a thread that was left waiting. Of its registers, /proc shows only the stack pointer and
// the arguments of its call. libc's system calls keep nothing in the red zone.
void mp_threads_add_waiting(struct mp_threads *all, const struct mp_tracee *tracee) {
  const struct mp_thread_call *call = &tracee->forecast.call;
  struct mp_stopped_thread *thread = mp_list_add(&all->threads, 1, sizeof *thread);
  if (!thread)
    return;
  *thread = (struct mp_stopped_thread){.id = tracee->id,
                                       .first_register = all->registers.count,
                                       .sp = call->sp,
                                       .pc = call->pc,
                                       .call = call->is_waiting ? call->number : -1};
  mp_threads_read_name(all, thread);
  if (thread->call < 0)
    return;
  thread->stack_in_use = call->sp - (mp_range_holds(all->libc, call->pc) ? 0 : MP_RED_ZONE);
  uintptr_t *words = mp_list_add(&all->registers, MP_COUNT(call->arguments), sizeof *words);
  if (words) {
    mp_move(words, call->arguments, sizeof call->arguments);
    thread->register_count = MP_COUNT(call->arguments);
  }
}

// The policy with `leaves_waiting`. A thread that is not ready is asked again after the others,
// for up to a second.
static enum mp_stop_choice stop_or_leave(struct mp_stopper *stopper, struct mp_tracee *tracee) {
  const int64_t began = ((const struct mp_threads *)stopper)->deadline - STOP_TIMEOUT;
  if (is_better_left(&tracee->forecast))
    return MP_CHOOSE_LEAVE_WAITING;
  if (tracee->forecast.effect != MP_STOP_MAY_CUT_CALL || mp_stopper_has_ended(stopper, tracee->id))
    return MP_CHOOSE_STOP;
  return tracee->seen_at > began + STOP_TIMEOUT / 3 ? MP_CHOOSE_GIVE_UP : MP_CHOOSE_ASK_AGAIN;
}

// Stops the threads that are not yet stopped. Returns false if some could not be.
static bool stop_the_rest(struct mp_threads *all) {
  struct mp_stopper *stopper = &all->stopper;
  const bool succeeded = mp_stopper_stop_all(
      stopper, all->caller, all->leaves_waiting ? stop_or_leave : await_safe_moment,
      all->deadline - mp_stopper_now());
  while (mp_stopper_poll(stopper) && mp_stopper_now() < all->deadline)
    mp_tracee_await_event();
  return succeeded;
}

static bool is_in_realloc(const struct mp_threads *all, const struct mp_tracee *tracee) {
  return tracee->state == MP_TRACEE_STOPPED &&
         transit_of(all, tracee).start == MP_UNKNOWN_TRANSIT_START;
}

// Lets each thread that is in realloc run for a moment, until it is found outside. Several busy
// threads are seldom all outside at once by chance. Returns whether any thread has run.
static bool step_out_of_realloc(struct mp_threads *all, bool *succeeded) {
  bool has_run = false;
  MP_FOR_EACH_TRACEE(tracee, &all->stopper) {
    for (int step = 0; *succeeded && step < STEPS_IN_REALLOC && is_in_realloc(all, tracee) &&
                       mp_stopper_now() < all->deadline;
         step++) {
      has_run = true;
      mp_tracee_release(tracee);
      nap(20);
      const bool is_safe =
          await_safe_moment(&all->stopper, mp_stopper_observe(&all->stopper, tracee->id)) ==
          MP_CHOOSE_STOP;
      *succeeded = (is_safe && !mp_stopper_stop_one(&all->stopper, tracee, all->deadline)) ||
                   mp_stopper_has_ended(&all->stopper, tracee->id);
    }
  }
  return has_run;
}

// Stops and lists the threads. A thread whose call was cut is parked, so the call never returns.
// Without us it would not have returned before the end of the process either.
static enum memprof_marking stop_all(struct mp_threads *all) {
  bool succeeded = stop_the_rest(all), has_realloc = false;
  if (step_out_of_realloc(all, &succeeded) && succeeded)
    succeeded = stop_the_rest(all); // A thread that has run may have started another.
  MP_FOR_EACH_TRACEE(tracee, &all->stopper) {
    if (tracee->state == MP_TRACEE_LEFT_WAITING)
      mp_threads_add_waiting(all, tracee);
    if (tracee->state != MP_TRACEE_STOPPED)
      continue;
    succeeded &= mp_threads_add(all, tracee);
    has_realloc |= is_in_realloc(all, tracee);
    if (all->is_process_ending && has_cut_call(tracee))
      park(tracee->id, tracee->found);
  }
  if (all->threads.has_failed || all->registers.has_failed || all->stopper.ids.has_failed)
    return MEMPROF_MARKING_NO_MEMORY;
  return has_realloc ? MEMPROF_MARKING_IN_REALLOC
         : succeeded ? MEMPROF_MARKING_DONE
                     : MEMPROF_MARKING_UNSTOPPED;
}

enum memprof_marking mp_threads_stop(struct mp_threads *all) {
  all->stopper.finishing_code = finishing_code;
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
