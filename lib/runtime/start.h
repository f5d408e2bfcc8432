// Starts the runtime, and sets it up again in a forked child.
//
// Terms:     attached runtime: the one that `memprof attach` loads into a running process.
//            collector: the part of the tool that writes the profiles (protocol/collector.h).
// Invariant: unless it is attached later, the runtime starts before any of the program's code runs,
//            and so on one thread: from .preinit_array, from the first of all constructors, or from
//            an earlier malloc.
#pragma once

#include "blocks/slab_store.h"

struct mp_thread;

// What differs between the linked, preloaded and attached runtimes, and the settings that the
// compiler has put into the program.
struct mp_program {
  // True if the program was built for profiling, and uses our allocator. Then accesses are counted,
  // size limits apply, and a profile is always expected.
  bool is_linked;
  bool is_attached; // Whether `memprof attach` loaded the runtime.
  const char *allocator_name;
  const struct mp_store *store;
  // The next five functions may be NULL. If the program cannot run, prepare_store() and
  // start_store() print an error and return false.
  bool (*prepare_store)(void); // Called before the program's code, and again if options change it.
  bool (*start_store)(void);
  void (*measure_heap)(struct mp_heap_usage *usage);
  void (*lock_heap)(int flags);                   // After mlockall(), or with 0 after munlockall().
  void (*start_sampling)(struct mp_thread *self); // See interpose/preload/sampling_switch.h.

  const char *(*default_options)(void); // The program's own code, which may allocate.
  const char *profile_prefix;           // May be NULL.
  struct mp_range allocator; // The allocator's own data, which is no root for the leak scan.
  // Whether accesses are counted for each 8 bytes; whether reads and writes are counted separately;
  // whether the allocator's size classes are known; and whether the allocator is glibc's.
  bool histograms, splits_accesses, knows_rounding, is_over_glibc;
};

MP_SHARED struct mp_program mp_program;

// Starts the runtime. Later calls do nothing. Exits with status 1 if the program cannot be run.
void mp_runtime_start(const struct mp_program *program);

// Starts the runtime in a process that is already running. No module may be loaded or unloaded
// meanwhile. It installs no signal, exit or fork handlers, since the collector does all writing.
// Returns false if it cannot record.
bool mp_runtime_attach(const struct mp_program *program, void *shared_granule,
                       void (*on_collector_gone)(void));

MP_SHARED bool mp_runtime_started;

// Whether the runtime's state belongs to the calling process. It is false before start-up, and in a
// child that shares our memory, as after vfork().
bool mp_runtime_owns_process(void);

// Whether this process was forked from the one that started.
bool mp_runtime_is_child(void);

// Call before a fork that does not run the pthread_atfork() handlers.
void mp_runtime_before_fork(void);

// Call in the child of such a fork.
void mp_runtime_after_fork(void);
