// A last-in, first-out shelf that any thread or signal handler may use, with no lock.
//
// Invariant: a link's memory is never unmapped, since a thread that loses a race still reads it.
// Ordering:  the exchange in mp_shelf_put() releases to the loads in mp_shelf_take(). A count of
//            changes beside the pointer defeats a link that leaves and comes back in between.
#pragma once

#include "common/compiler.h"

struct mp_shelf_link {
  struct mp_shelf_link *next;
};

struct mp_shelf {
  uint64_t top;
};

void mp_shelf_put(struct mp_shelf *shelf, struct mp_shelf_link *link);

// Returns NULL if the shelf is empty.
struct mp_shelf_link *mp_shelf_take(struct mp_shelf *shelf);
