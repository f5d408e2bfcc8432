// Stops the other threads of this process for the leak scan, and collects their registers as roots.
// This is the leak scan's policy for os/thread_stopper.h.
//
// A thread cannot trace its own process, so a helper process that shares our memory does it
// (runtime/tracing_helper.h). ptrace stops a thread whatever signals the thread blocks.
//
// Invariant: no thread continues after a system call that the stop has cut short. A thread in a
//            call that cannot be repaired is stopped only if the process is ending. Otherwise the
//            scan fails.
// Context:   raw system calls alone.
#pragma once

#include "os/thread_stopper.h"

#include <memprof/extension_format.h>

struct mp_stopped_thread {
  int id;
  uintptr_t pointer;       // The thread pointer.
  uintptr_t stack_in_use;  // The lowest stack address in use, or 0 if all of the stack may be.
  size_t first_register;   // An index into mp_threads.registers.
  size_t register_count;   // In words.
  struct mp_range transit; // The block that it is reallocating. See recorder/recorder.h.
};

struct mp_threads {
  struct mp_stopper stopper; // First, so that the stopper's callbacks can find the rest.
  int caller;                // The thread that waits for the helper.
  struct mp_range libc;      // Where libc is loaded.
  bool is_process_ending;
  int64_t deadline;
  struct mp_list threads;   // Of mp_stopped_thread.
  struct mp_list registers; // Of uintptr_t.
};

// Call on the thread that asks for the scan. `threads` starts as zeros.
void mp_threads_prepare(struct mp_threads *threads, struct mp_range libc, bool is_process_ending);

// In the helper: stops and lists all threads but the caller. Release them even if this fails.
enum memprof_marking mp_threads_stop(struct mp_threads *threads);

// Lets the threads continue, and frees the lists.
void mp_threads_release(struct mp_threads *threads);

// In the helper: makes each stopped thread wait forever once released, with all signals blocked.
void mp_threads_park(const struct mp_threads *threads);

// Fills `name` with zeros if the thread's name cannot be read.
void mp_threads_read_name(const struct mp_threads *threads, int id, char *name, size_t size);

#define MP_FOR_EACH_STOPPED(thread, all)                                                           \
  for (struct mp_stopped_thread *thread = (all)->threads.items;                                    \
       (thread) &&                                                                                 \
       (thread) < (struct mp_stopped_thread *)(all)->threads.items + (all)->threads.count;         \
       (thread)++)
