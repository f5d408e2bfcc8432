// A lock-free stack (Treiber stack) of intrusive links, usable from any thread or signal handler.
//
// Invariant: a link's memory is never unmapped, since a thread that loses a race still reads it.
// Ordering:  the exchange in mp_lock_free_push() releases to the loads in mp_lock_free_pop(). A
//            change counter packed beside the top pointer prevents the ABA problem.
#pragma once

#include "base/compiler.h"

struct mp_lock_free_link {
  struct mp_lock_free_link *next;
};

struct mp_lock_free_stack {
  uint64_t top;
};

void mp_lock_free_push(struct mp_lock_free_stack *stack, struct mp_lock_free_link *link);

// Returns NULL if the stack is empty.
struct mp_lock_free_link *mp_lock_free_pop(struct mp_lock_free_stack *stack);
