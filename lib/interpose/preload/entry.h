// Start-up of the preload runtime, and the next allocator: the one to which it forwards malloc.
//
// Terms:     preload runtime: the one that LD_PRELOAD loads.
//            linked runtime: the one built into a program, with its own allocator.
// Invariant: the shared variables are set at start-up, before there is a second thread. The only
//            later change is that of the mode, from every block to sampling (sampling_switch.h).
#pragma once

#include "recorder/sampler.h"

#include <malloc.h>
#include <stdlib.h>

enum mp_preload_mode {
  MP_PRELOAD_NOT_STARTED,
  MP_PRELOAD_EVERY_BLOCK,
  MP_PRELOAD_SAMPLING,
  MP_PRELOAD_DORMANT, // A linked runtime or a sanitizer owns the heap of this process.
};

#define MP_NEXT_ALLOCATOR_FUNCTIONS(FUNCTION)                                                      \
  FUNCTION(malloc)                                                                                 \
  FUNCTION(free)                                                                                   \
  FUNCTION(calloc)                                                                                 \
  FUNCTION(realloc)                                                                                \
  FUNCTION(memalign)                                                                               \
  FUNCTION(aligned_alloc)                                                                          \
  FUNCTION(posix_memalign)                                                                         \
  FUNCTION(valloc)                                                                                 \
  FUNCTION(pvalloc)

struct mp_next_allocator {
#define MP_MEMBER(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
  MP_NEXT_ALLOCATOR_FUNCTIONS(MP_MEMBER)
#undef MP_MEMBER
};

MP_SHARED struct mp_next_allocator mp_next_allocator;
MP_SHARED enum mp_preload_mode mp_preload_mode;

// The calling thread's sampler. It skips no block before the runtime has started, or if every block
// is recorded.
MP_SHARED MP_THREAD_VARIABLE struct mp_sampler mp_thread_sampler_storage;
#define mp_thread_sampler MP_THIS_THREAD(mp_thread_sampler_storage)

void mp_preload_start(void);
