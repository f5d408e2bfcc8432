// Start-up, and what is renewed in a forked child.
//
// Invariant: the runtime starts before any of the program's code runs, and so on one thread: from
//            .preinit_array, from the first of all constructors, or from an earlier malloc.
#pragma once

#include "blocks/slab_store.h"

// What differs between the runtimes, and what the compiler left in the program.
struct mp_program {
  // The program was built for profiling and the heap is ours. So accesses are counted, limits
  // apply, and a profile is expected. Otherwise the runtime is a guest that children inherit.
  bool is_linked;
  bool is_attached;
  const char *allocator_name;
  const struct mp_store *store;
  // These four may be NULL. The first two return false, having said why, if the program cannot
  // run.
  bool (*prepare_store)(void); // Before any of the program's code, and again for other options.
  bool (*start_store)(void);
  void (*measure_heap)(struct mp_heap_usage *usage);
  void (*lock_heap)(int flags); // After mlockall(), or with 0 after munlockall().

  const char *(*default_options)(void); // The program's own code, which may allocate.
  const char *profile_prefix;           // May be NULL.
  size_t (*usable_size)(uintptr_t start, size_t size); // May be NULL; see graph.h.
  struct mp_range allocator;                           // Data that points to free blocks too.
  bool histograms, splits_accesses, knows_rounding, is_over_glibc;
};

MP_SHARED struct mp_program mp_program;

// Does nothing after the first time. Exits with status 1 if the program cannot be run.
void mp_runtime_start(const struct mp_program *program);

// In its place, in a process that is running, with no change to the list of modules meanwhile. It
// takes over no signal, exit or fork, and the tool does all writing.
bool mp_runtime_attach(const struct mp_program *program, void *shared_granule,
                       void (*on_collector_gone)(void));

MP_SHARED bool mp_runtime_started;

// False before start-up, and in a child that shares our memory.
bool mp_runtime_owns_process(void);

// Whether this process was forked from the one that started.
bool mp_runtime_is_child(void);

// Before a fork that runs no handlers.
void mp_runtime_before_fork(void);

// In a child, right after a fork that runs no handlers.
void mp_runtime_after_fork(void);
