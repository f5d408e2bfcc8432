// A last-in, first-out pool that any thread or signal handler may use, with no lock.
//
// Invariant: a link's memory is never unmapped, since a thread that loses a race still reads it.
// Ordering:  the exchange in mp_pool_put() releases to the loads in mp_pool_take(). A count of
//            changes beside the pointer defeats a link that leaves and comes back in between.
#pragma once

#include "common/compiler.h"

struct mp_pool_link {
  struct mp_pool_link *next;
};

struct mp_pool {
  uint64_t top;
};

void mp_pool_put(struct mp_pool *pool, struct mp_pool_link *link);

// Returns NULL if the pool is empty.
struct mp_pool_link *mp_pool_take(struct mp_pool *pool);
