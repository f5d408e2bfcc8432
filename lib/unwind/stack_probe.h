// Tells whether a stack word can be read, so that a wrong unwind table cannot crash the program.
//
// A thread's own stack lasts as long as the thread, so the kernel is asked once about each of its
// pages. Any other, such as a fiber's, may be unmapped at any time, and is asked about in each
// walk.
//
// Ownership: one thread. All zeros is ready, and is needed before another thread takes it over.
#pragma once

#include "base/compiler.h"

struct mp_stack_probe {
  struct mp_range own; // From the lowest page seen of the thread's own stack to its top.
  uintptr_t floor;     // That stack is known to lie above this.
};

// Once, on the main thread.
void mp_stack_probes_start(void);

// The addresses around `address` at which a whole word is readable: `probe->own`, one page of
// another stack, or none.
struct mp_range mp_stack_probe_around(struct mp_stack_probe *probe, uintptr_t address);

static inline struct mp_range mp_words_in_page_of(uintptr_t address) {
  struct mp_range page = {mp_round_down(address, MP_PAGE_SIZE), MP_PAGE_SIZE - sizeof address + 1};
  return page;
}
