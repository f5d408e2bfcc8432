// Stops the threads of a process for the leak scan, and collects their registers as roots. This is
// the leak scan's policy for os/thread_stopper.h. ptrace stops a thread whatever signals it blocks.
//
// At a dump, the runtime's helper process does the stopping (runtime/tracing_helper.h). Otherwise
// the tool does (heap/live_scan.h).
//
// Invariant: no thread continues after a system call that the stop has cut short. A thread in a
//            call that cannot be repaired is stopped only if the process is ending. Otherwise the
//            scan fails.
// Context:   raw system calls alone.
#pragma once

#include "loader/unjoined_threads.h"
#include "os/thread_stopper.h"

#include <memprof/extension_format.h>

// What is the same for all threads of a process. Offsets and sizes are from the thread pointer.
struct mp_thread_layout {
  uintptr_t first_thread; // The main thread's pointer.
  size_t below, above;    // The bytes of a thread's descriptor and variables on each side.
  size_t descriptor_size;
  ptrdiff_t mark_offset;    // From mp_thread_mark_offset().
  ptrdiff_t transit_offset; // Of mp_thread_transit, or 0 if there is no runtime.
  uintptr_t fiber_exit;     // The return address that makecontext() gives a fiber.
  struct mp_thread_list list;
};

// The start of a transit range while the range is not known. See recorder/recorder.h.
enum { MP_UNKNOWN_TRANSIT_START = 1 };

struct mp_stopped_thread {
  int id;
  char name[16];
  uintptr_t pointer;      // The thread pointer.
  uintptr_t stack_in_use; // The lowest stack address in use, or 0 if all of the stack may be.
  size_t first_register;  // An index into mp_threads.registers.
  size_t register_count;  // In words.
  size_t general_count;   // How many of those words, from the first, are the general registers.
  uintptr_t sp, pc;
  long call;                   // The system call that it is in, or -1.
  struct mp_range transit;     // The block that it is reallocating.
  struct mp_range other_stack; // For the caller of a dump: its registers, and its signal stack.
};

// The caller fills in all but the last three fields, which start as zeros. In `stopper` it sets the
// process, the folder and the function for descriptors.
struct mp_threads {
  struct mp_stopper stopper; // First, so that the stopper's callbacks can find the rest.
  struct mp_word_source memory;
  struct mp_thread_layout layout;
  struct mp_range libc;     // Where libc is loaded.
  uintptr_t finishing_code; // Where the process has mp_finishing_code, or 0.
  int caller;               // A thread that waits for us and is not stopped, or 0.
  bool is_process_ending;   // Only for a helper process, which has this code at the same address.
  // Do not stop a thread whose wait a stop would disturb. Its thread pointer and most of its
  // registers are then unknown, so the scan's lost blocks must not be used.
  bool leaves_waiting;

  int64_t deadline;
  struct mp_list threads;   // Of mp_stopped_thread.
  struct mp_list registers; // Of uintptr_t.
};

// Stops and lists all threads but the caller, none of them in the middle of a realloc. Release them
// even if this fails.
enum memprof_marking mp_threads_stop(struct mp_threads *threads);

// For a caller that stops threads by a policy of its own: lists one that is stopped. Returns false
// if its registers cannot be read.
bool mp_threads_add(struct mp_threads *threads, const struct mp_tracee *tracee);

// The same for a thread that is left waiting. Its `pointer` is 0.
void mp_threads_add_waiting(struct mp_threads *threads, const struct mp_tracee *tracee);

// Lets the threads continue, and frees the lists.
void mp_threads_release(struct mp_threads *threads);

// If the process is ending: makes each stopped thread wait forever once it is released, with all
// signals blocked.
void mp_threads_park(const struct mp_threads *threads);

// Sets the thread's name from its id. It stays empty if it cannot be read.
void mp_threads_read_name(const struct mp_threads *threads, struct mp_stopped_thread *thread);
