// Stops the other threads of a process and reads their registers, whatever signals they block.
//
// A thread cannot trace its own process, so a helper that shares its memory does.
//
// Invariant: no thread goes on with a system call that the stop has cut short. A thread in such a
//            call is stopped only if the process is ending. Otherwise the attempt fails.
// Context:   raw system calls alone.
#pragma once

#include "base/list.h"
#include "os/stop_effect.h"

#include <memprof/extension_format.h>

struct mp_stopped_thread {
  int id;
  int signal; // It was about to get this one.
  bool is_traced, is_stopped;
  struct mp_stop_forecast forecast;
  struct mp_foresight foresight;
  uintptr_t pointer;      // Its thread pointer.
  uintptr_t stack_in_use; // From here up, or 0 if all may be.
  size_t first_register;  // In `registers`.
  size_t register_count;
  struct mp_range transit; // See recorder.h.
};

// All zeros is ready, but for the first four.
struct mp_threads {
  int process, caller;  // The ids of the process, and of the thread that waits for the helper.
  struct mp_range libc; // Its addresses.
  bool is_process_ending;
  struct mp_list threads, registers;
};

// In the helper: adds all but the caller. Call the second in any case.
enum memprof_marking mp_threads_stop(struct mp_threads *threads);
void mp_threads_let_go(struct mp_threads *threads);

// In the helper, before it lets them go: has each wait for good, with all signals blocked.
void mp_threads_park(const struct mp_threads *threads);

// Fills `name` with zeros if it cannot be had.
void mp_threads_read_name(const struct mp_threads *threads, int id, char *name, size_t size);

#define MP_FOR_EACH_STOPPED(thread, all)                                                           \
  for (struct mp_stopped_thread *thread = (all)->threads.items;                                    \
       (thread) &&                                                                                 \
       (thread) < (struct mp_stopped_thread *)(all)->threads.items + (all)->threads.count;         \
       (thread)++)
