#include "reach/threads.h"

#include "common/bytes.h"
#include "common/clock.h"
#include "common/files.h"
#include "common/interruption.h"
#include "common/mapping.h"
#include "common/print.h"
#include "common/word_map.h"
#include "recorder/recorder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { PATIENCE_MILLISECONDS = 3000, QUICK_POLLS = 20 };

struct stopping {
  struct mp_threads *all;
  uint64_t deadline;
  struct mp_arena arena;
  struct mp_word_map seen;
};

static void nap(long microseconds) {
  MP_SYSTEM(nanosleep, (&(struct timespec){0, microseconds * 1000}), NULL);
}

static bool read_file_of(const struct mp_threads *all, int id, const char *name, char *text,
                         size_t capacity) {
  char path[64] = "";
  size_t size;
  mp_append(path, sizeof path, "/proc/%d/task/%d/%s", all->process, id, name);
  return !mp_file_read(path, text, capacity, &size);
}

void mp_threads_read_name(const struct mp_threads *all, int id, char *name, size_t size) {
  char text[64];
  const size_t length = read_file_of(all, id, "comm", text, sizeof text) ? mp_text_length(text) : 0;
  mp_move(mp_fill(name, 0, size), text, mp_min(mp_excess(length, 1), size));
}

// Its state follows its name, which is in brackets and may have some too.
static bool has_ended(const struct mp_threads *all, int id) {
  char text[1024], state = 0;
  if (!read_file_of(all, id, "stat", text, sizeof text))
    return MP_SYSTEM(tgkill, all->process, id, 0) == -ESRCH;
  for (const char *at = text; *(at = mp_text_find(at, ')')) && at[1]; at++)
    state = at[2];
  return state == 'Z' || state == 'X';
}

// The id of a thread that has ended could be another process's by now.
static bool interrupt(struct mp_threads *all, struct mp_stopped_thread *thread) {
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
                  (thread->id = id, interrupt(all, thread));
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

static void repair_call(int id, struct mp_stopped_state state) {
  struct mp_finishing_frame frame;
  const uintptr_t stack = MP_STOPPED_SP(&state), lowest = stack - MP_RED_ZONE - sizeof frame;
  if (!mp_interruption_repair(&state, mp_is_readable(lowest) ? (uintptr_t)mp_finishing_code : 0,
                              &frame))
    return;
  if (MP_STOPPED_SP(&state) != stack)
    *(struct mp_finishing_frame *)lowest = frame;
  mp_stopped_write(id, &state);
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
  repair_call(thread->id, state);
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

// One that has not stopped is let go by the helper's end.
void mp_threads_let_go(struct mp_threads *all) {
  MP_FOR_EACH_STOPPED(thread, all) {
    if (thread->is_traced)
      MP_SYSTEM(ptrace, PTRACE_DETACH, thread->id, 0, thread->signal);
  }
  mp_list_drop(&all->threads);
  mp_list_drop(&all->registers);
}
