#include "reach/threads.h"

#include "base/bytes.h"
#include "base/print.h"
#include "base/word_map.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/interruption.h"
#include "os/mapping.h"
#include "recorder/recorder.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

// Milliseconds: for a thread to stop, and for one to leave a call that a stop would cut.
enum { PATIENCE_MILLISECONDS = 3000, RISKY_CALL_PATIENCE = 250 };
enum { QUICK_POLLS = 20 };

struct stopping {
  struct mp_threads *all;
  uint64_t deadline;
  struct mp_arena arena;
  struct mp_word_map seen;
};

static void nap(long microseconds) {
  MP_SYSTEM(nanosleep, (&(struct timespec){0, microseconds * 1000}), NULL);
}

// The helper's descriptors began as copies of the process's.
static int copy_descriptor(const void *unused, int number) {
  return (void)unused, (int)MP_SYSTEM(dup, number);
}

static struct mp_thread_folder folder_of(const struct mp_threads *all, int id) {
  struct mp_thread_folder folder = {"", copy_descriptor, NULL};
  mp_append(folder.path, sizeof folder.path, "/proc/%d/task/%d/", all->process, id);
  return folder;
}

void mp_threads_read_name(const struct mp_threads *all, int id, char *name, size_t size) {
  struct mp_thread_folder folder = folder_of(all, id);
  char text[64];
  size_t length = 0;
  mp_append(folder.path, sizeof folder.path, "comm");
  length = mp_file_read(folder.path, text, sizeof text, &length) ? 0 : length;
  mp_move(mp_fill(name, 0, size), text, mp_min(mp_excess(length, 1), size));
}

static bool has_ended(const struct mp_threads *all, int id) {
  const struct mp_thread_folder folder = folder_of(all, id);
  const char state = mp_thread_state(&folder);
  return state ? state == 'Z' || state == 'X' : MP_SYSTEM(tgkill, all->process, id, 0) == -ESRCH;
}

// Waits until a stop would do no harm. In a process that is ending, no harm can show.
static bool await_safe_moment(const struct stopping *stopping, struct mp_stopped_thread *thread) {
  const struct mp_thread_folder folder = folder_of(stopping->all, thread->id);
  for (const uint64_t deadline = mp_min(mp_clock_read() + RISKY_CALL_PATIENCE, stopping->deadline);;
       nap(200)) {
    mp_stop_forecast_update(&thread->forecast, &folder, mp_clock_nanoseconds() / 1000);
    if (thread->forecast.effect != MP_STOP_MAY_CUT_CALL || stopping->all->is_process_ending ||
        has_ended(stopping->all, thread->id))
      return true;
    if (mp_clock_read() > deadline)
      return false;
  }
}

// The id of a thread that has ended could be another process's by now.
static bool interrupt(const struct stopping *stopping, struct mp_stopped_thread *thread) {
  const struct mp_threads *all = stopping->all;
  if (!await_safe_moment(stopping, thread))
    return false;
  thread->is_traced = !MP_SYSTEM(tgkill, all->process, thread->id, 0) &&
                      !MP_SYSTEM(ptrace, PTRACE_SEIZE, thread->id);
  mp_foresee_stop(thread->id, &thread->foresight);
  return (thread->is_traced && !MP_SYSTEM(ptrace, PTRACE_INTERRUPT, thread->id)) ||
         has_ended(all, thread->id);
}

// If /proc is of another namespace its ids mean nothing here, and the caller's is missing.
static bool interrupt_new_threads(struct stopping *stopping) {
  struct mp_threads *all = stopping->all;
  _Alignas(struct dirent64) char entries[4 * MP_KIB] = "";
  mp_append(entries, sizeof entries, "/proc/%d/task", all->process);
  const long folder = MP_SYSTEM(openat, AT_FDCWD, entries, O_DIRECTORY | O_CLOEXEC);
  bool has_caller = false, succeeded = true;
  long size = 0;
  while (succeeded && (size = MP_SYSTEM(getdents64, folder, entries, sizeof entries)) > 0) {
    for (long at = 0; succeeded && at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
      const char *name = entries + at + offsetof(struct dirent64, d_name);
      const int id = (int)mp_text_read_decimal(&name);
      has_caller |= id == all->caller;
      if (!id || id == all->caller || mp_word_map_find(&stopping->seen, (uint64_t)id))
        continue;
      struct mp_stopped_thread *thread = mp_list_add(&all->threads, 1, sizeof *thread);
      succeeded = thread && mp_word_map_add(&stopping->seen, (uint64_t)id, 0, &stopping->arena) &&
                  (thread->id = id, interrupt(stopping, thread));
    }
  }
  MP_SYSTEM(close, folder);
  return succeeded && !size && has_caller;
}

static bool await_stop(const struct stopping *stopping, struct mp_stopped_thread *thread) {
  for (unsigned polls = 0; thread->is_traced; polls++) {
    int status = 0;
    const long found = MP_SYSTEM(wait4, thread->id, &status, __WALL | WNOHANG, NULL);
    if (found > 0 && WIFSTOPPED(status)) {
      thread->signal = status >> 16 ? 0 : WSTOPSIG(status);
      return thread->is_stopped = true;
    }
    // The main thread's end is not reported while others live.
    thread->is_traced = !found && (polls < QUICK_POLLS || !has_ended(stopping->all, thread->id));
    if (thread->is_traced && mp_clock_read() > stopping->deadline)
      return false;
    nap(polls < QUICK_POLLS ? 10 : 1000);
  }
  return true;
}

static void wait_for_good(void) {
  static const uint32_t never;
  for (;;)
    mp_enter_kernel(SYS_futex, (const long[6]){(long)&never, FUTEX_WAIT_PRIVATE});
}

// The stack is aligned as after a call.
static void park(int id, struct mp_stopped_state state) {
  const uint64_t all_signals = UINT64_MAX;
  mp_stopped_send(&state, (uintptr_t)wait_for_good,
                  mp_round_down(MP_STOPPED_SP(&state) - MP_RED_ZONE, 16) -
                      MP_CALLS_PUSH * sizeof(uintptr_t));
  MP_SYSTEM(ptrace, PTRACE_SETSIGMASK, id, sizeof all_signals, &all_signals);
  mp_stopped_write(id, &state);
}

// The finishing code cannot receive the rest of a message that has room for control messages.
static bool expects_control_messages(const struct mp_system_call *call) {
  const uintptr_t place = call->arguments[1] + offsetof(struct msghdr, msg_control);
  return call->number == SYS_recvmsg && (!mp_is_readable(place) || *(void *const *)place);
}

// A call that cannot be repaired never returns, as it would not have before the process's end.
static void repair_call(const struct mp_threads *all, const struct mp_stopped_thread *thread,
                        struct mp_stopped_state state) {
  const struct mp_thread_folder folder = folder_of(all, thread->id);
  struct mp_finishing_frame frame;
  const uintptr_t stack = MP_STOPPED_SP(&state), lowest = stack - MP_RED_ZONE - sizeof frame;
  const bool can_finish = mp_is_readable(lowest) && !expects_control_messages(&state.call);
  if (mp_interruption_repair(&state, &folder, can_finish ? (uintptr_t)mp_finishing_code : 0,
                             &frame)) {
    if (MP_STOPPED_SP(&state) != stack)
      *(struct mp_finishing_frame *)lowest = frame;
    mp_stopped_write(thread->id, &state);
  } else if (thread->forecast.effect == MP_STOP_MAY_CUT_CALL && all->is_process_ending &&
             thread->forecast.call.pc == MP_STOPPED_PC(&state) && !state.call.will_restart &&
             thread->forecast.is_asleep) {
    park(thread->id, state);
  }
}

static struct mp_range transit_of(uintptr_t pointer) {
  const uintptr_t place = (uintptr_t)&mp_thread_transit - (uintptr_t)mp_thread_pointer() + pointer;
  return mp_is_readable(pointer + (uintptr_t)mp_thread_mark_offset()) &&
                 !(pointer % MP_THREAD_POINTER_ALIGNMENT) && mp_is_thread_pointer(pointer) &&
                 mp_is_readable(place)
             ? *(const struct mp_range *)place
             : MP_NO_TRANSIT;
}

// Across a call to libc, the program has nothing below the stack pointer.
static bool read_registers(struct mp_threads *all, struct mp_stopped_thread *thread) {
  struct mp_stopped_state state;
  if (!mp_stopped_read(thread->id, thread->signal ? NULL : &thread->foresight, &state))
    return false;
  repair_call(all, thread, state);
  const bool is_waiting =
      state.call.number >= 0 && mp_range_holds(all->libc, MP_STOPPED_PC(&state));
  const bool has_vectors = !is_waiting || MP_CALLS_KEEP_VECTORS;
  const size_t general = sizeof state / sizeof(uintptr_t);
  thread->pointer = state.thread_pointer;
  thread->stack_in_use = MP_STOPPED_SP(&state) - (is_waiting ? 0 : MP_RED_ZONE);
  thread->transit = transit_of(thread->pointer);
  thread->first_register = all->registers.count;
  thread->register_count = general + (has_vectors ? MP_VECTOR_WORDS : 0);
  uintptr_t *words = mp_list_add(&all->registers, thread->register_count, sizeof *words);
  if (words)
    mp_move(words, &state, sizeof state);
  return words && (!has_vectors || mp_stopped_read_vectors(thread->id, words + general));
}

// A thread may start another until it has stopped.
static enum memprof_marking stop_all(struct stopping *stopping) {
  struct mp_threads *all = stopping->all;
  bool succeeded = true, is_in_realloc = false;
  for (size_t done = 0, known = SIZE_MAX; succeeded && known != all->threads.count;) {
    known = all->threads.count;
    succeeded = interrupt_new_threads(stopping);
    for (; done < all->threads.count; done++) {
      struct mp_stopped_thread *thread = (struct mp_stopped_thread *)all->threads.items + done;
      succeeded &=
          await_stop(stopping, thread) && (!thread->is_stopped || read_registers(all, thread));
      is_in_realloc |= thread->transit.start == MP_UNKNOWN_TRANSIT.start;
    }
  }
  return all->threads.has_failed || all->registers.has_failed ? MEMPROF_MARKING_NO_MEMORY
         : !succeeded                                         ? MEMPROF_MARKING_UNSTOPPED
         : is_in_realloc                                      ? MEMPROF_MARKING_IN_REALLOC
                                                              : MEMPROF_MARKING_DONE;
}

// The recorder is paused, so a thread that finishes its realloc begins no other.
enum memprof_marking mp_threads_stop(struct mp_threads *all) {
  const uint64_t deadline = mp_clock_read() + PATIENCE_MILLISECONDS;
  for (;;) {
    struct stopping stopping = {.all = all, .deadline = deadline};
    const enum memprof_marking outcome = stop_all(&stopping);
    mp_arena_drop(&stopping.arena);
    if (outcome != MEMPROF_MARKING_IN_REALLOC || mp_clock_read() > deadline)
      return outcome;
    mp_threads_let_go(all);
    nap(1000);
  }
}

void mp_threads_park(const struct mp_threads *all) {
  struct mp_stopped_state state;
  MP_FOR_EACH_STOPPED(thread, all) {
    if (thread->is_traced && mp_stopped_read(thread->id, NULL, &state))
      park(thread->id, state);
  }
}

// One that has not stopped is let go by the helper's end.
void mp_threads_let_go(struct mp_threads *all) {
  MP_FOR_EACH_STOPPED(thread, all) {
    if (thread->is_traced)
      MP_SYSTEM(ptrace, PTRACE_DETACH, thread->id, 0, thread->signal);
  }
  mp_list_drop(&all->threads);
  mp_list_drop(&all->registers);
}
