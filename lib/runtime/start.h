// Start-up, and what is renewed in a forked child.
//
// Invariant: the runtime starts before any of the program's code runs, and so on one thread: from
//            .preinit_array, from the first of all constructors, or from an earlier malloc.
#pragma once

#include "common/compiler.h"

// What the compiler left in the program. Each runtime's entry file supplies this.
struct mp_program {
  const char *(*default_options)(void); // The program's own code, which may allocate.
  const char *profile_prefix;           // May be NULL.
  bool histograms;
};

// Does nothing after the first time. Exits with status 1 if the program cannot be run.
void mp_runtime_start(const struct mp_program *program);

MP_SHARED bool mp_runtime_started;

// The program's calls reach another malloc first, and that has not passed one on to ours so far.
MP_SHARED bool mp_malloc_is_foreign;

// False before start-up, and in a child that shares our memory or that bypassed fork().
bool mp_runtime_owns_process(void);

// Whether this process was forked from the one that started.
bool mp_runtime_is_child(void);
