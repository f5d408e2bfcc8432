// Pools: custom allocators that a program reports through <memprof/pool.h>. Each pool is a whole
// `struct profile` of its own, owned by the profile of malloc's heap.
#pragma once

#include "profile/profile.h"

// Returns the pool of that name, adding it if there is none.
struct profile *profile_add_pool(struct profile *profile, const char *name, GError **error);

// Gives the pool the profile's names and what it says of the run as a whole, so that the pool can
// be analysed like any profile. Call it once.
void pool_inherit(struct profile *pool, const struct profile *profile);

// Frees the profile and returns its pool of that name, after pool_inherit().
struct profile *profile_turn_to_pool(struct profile *profile, const char *name, GError **error);

struct pool_totals {
  uint64_t peak, allocations, live;
};
struct pool_totals pool_totals(const struct profile *pool);
