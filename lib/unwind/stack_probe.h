// Tells whether a stack word can be read, so that a wrong unwind table cannot crash the program.
//
// The kernel is asked once about each page. The answers are kept as one window, which comes to
// cover an ordinary thread's stack, and a small table for threads that switch stacks.
//
// Ownership: one thread at a time. All zeros is ready.
#pragma once

#include "common/compiler.h"

enum { MP_PROBED_PAGES = 128 };

struct mp_stack_probe {
  struct mp_range window; // Of addresses at which a whole word is readable.
  uintptr_t pages[MP_PROBED_PAGES];
};

bool mp_stack_probe_slow(struct mp_stack_probe *probe, uintptr_t address);

MP_INLINE bool mp_stack_probe_allows(struct mp_stack_probe *probe, uintptr_t address) {
  return MP_LIKELY(mp_range_holds(probe->window, address)) || mp_stack_probe_slow(probe, address);
}

// A new thread's stack may lie where an old one was unmapped.
void mp_stack_probe_forget(struct mp_stack_probe *probe);
