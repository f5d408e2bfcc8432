// A last-in, first-out shelf that any thread or signal handler may use, with no lock.
//
// Invariant: a link's memory is never unmapped, since a thread that loses a race still reads it.
// Ordering:  the exchange in mp_lock_free_push() releases to the loads in mp_lock_free_pop(). A
// count of
//            changes beside the pointer defeats a link that leaves and comes back in between.
#pragma once

#include "base/compiler.h"

struct mp_lock_free_link {
  struct mp_lock_free_link *next;
};

struct mp_lock_free_stack {
  uint64_t top;
};

void mp_lock_free_push(struct mp_lock_free_stack *shelf, struct mp_lock_free_link *link);

// Returns NULL if the shelf is empty.
struct mp_lock_free_link *mp_lock_free_pop(struct mp_lock_free_stack *shelf);
