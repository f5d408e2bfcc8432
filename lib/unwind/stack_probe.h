// Checks whether a stack word is readable, so that a wrong unwind table cannot crash the program.
//
// A thread's own stack lasts as long as the thread, so the kernel is asked only once about each of
// its pages. Any other stack, such as a fiber's, may be unmapped at any time, and is checked in
// each walk.
//
// Threads:   for use by one thread only. A zero-initialised struct is ready for use. Zero it again
//            before another thread takes it over.
#pragma once

#include "base/compiler.h"

struct mp_stack_probe {
  struct mp_range own; // From the lowest page seen of the thread's own stack to its top.
  uintptr_t floor;     // The thread's own stack is known to lie above this address.
};

// Call once, on the main thread.
void mp_stack_probes_start(void);

// Returns a range around `address` in which a whole word is readable at every address:
// `probe->own`, or one page of another stack. The range is empty if `address` is unreadable.
struct mp_range mp_stack_probe_around(struct mp_stack_probe *probe, uintptr_t address);

// The addresses in the page of `address` at which a whole word fits.
static inline struct mp_range mp_words_in_page_of(uintptr_t address) {
  struct mp_range page = {mp_round_down(address, MP_PAGE_SIZE), MP_PAGE_SIZE - sizeof address + 1};
  return page;
}
