// The process that we attach to. Opening a target checks that attaching is possible, finds the
// addresses that attaching needs in libc, the loader and the allocators, and installs the stub
// (stub.h), the code that loads and calls the runtime.
//
// Invariant: opening a target changes nothing that the program can notice.
#pragma once

#include "attach/stopping.h"
#include "collect/process_monitor.h"
#include "detour/plan.h"
#include "support/failure.h"

// glibc's loader has consecutive recursive mutexes: one for loading, one for its list of modules,
// and since 2.35 one for thread-local storage.
enum { FEWEST_LOADER_LOCKS = 2, LOADER_LOCKS = 3 };

struct target {
  struct process_monitor monitor;
  struct live_image live;
  int thread_folder; // The /proc folder of a live thread. The main thread may have ended.
  uint64_t errno_location, dlopen, dlerror; // Addresses in libc. `dlerror` is 0 before 2.34.
  int64_t dlerror_state;                    // See stub.h.
  struct mp_range fork;                     // The code of libc's fork().
  uint64_t signal_return;                   // Where a signal handler returns to.
  uint64_t loader_locks;                    // The address of the first of the LOADER_LOCKS.
  GArray *allocators;                       // Of loaded_allocator.
  GArray *locking_code; // Of mp_range: code that may hold a lock which dlopen() needs.
  uint64_t stub;        // The stub's address.
  int64_t longest_stop; // Microseconds.
  bool needs_marks;     // The runtime will mark pages for `--idle`. Set it before target_open().
};

// `target` starts as zeros, and must be closed in any case. An error gives the remedy.
bool target_open(struct target *target, pid_t id, GError **error);
void target_close(struct target *target);

// False once the process has ended or called exec.
bool target_is_there(const struct target *target);
