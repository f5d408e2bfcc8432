// A process that is to be attached to: whether that can be done, and what is where in it.
//
// Invariant: opening it changes nothing that the process can tell.
#pragma once

#include "attach/tracing.h"
#include "collect/process_monitor.h"
#include "detour/plan.h"
#include "support/failure.h"

// glibc has recursive mutexes in a row: for loading, its list of modules, and from 2.35 on TLS.
enum { FEWEST_LOADER_LOCKS = 2, LOADER_LOCKS = 3 };

struct target {
  struct process_monitor monitor;
  struct traced_process process;
  int thread_folder; // Of a thread that is alive, which the main one may not be.
  uint64_t errno_location, dlopen, dlerror;
  int64_t dlerror_state;  // See stub.h.
  struct mp_range fork;   // libc's function.
  uint64_t signal_return; // Where a handler returns to.
  uint64_t loader_locks;  // See LOADER_LOCKS.
  GArray *allocators;     // Of loaded_allocator.
  GArray *delicate;       // Of mp_range: code that may hold a lock which dlopen() needs.
  uint64_t stub;
  gint64 longest_stop; // Microseconds.
};

// `target` starts as zeros, and must be closed in any case. An error gives the remedy.
bool target_open(struct target *target, pid_t id, GError **error);
void target_close(struct target *target);

// False once it has ended or called exec.
bool target_is_there(const struct target *target);
