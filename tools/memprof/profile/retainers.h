// The model's holders: which blocks are lost, and what holds the others.
//
// Invariant: they form a forest in which a parent comes first. Lost blocks have dropped ones or
//            nothing above them, and reachable ones have a root at the top. Blocks have a stack.
#pragma once

#include "profile/profile.h"

static inline struct retainer *profile_retainer(const struct profile *profile, size_t number) {
  return &g_array_index(profile->retainers, struct retainer, number);
}

static inline bool is_lost(const struct retainer *retainer) {
  return retainer->kind <= MEMPROF_HOLDER_LOST_WITH;
}

static inline bool is_root(const struct retainer *retainer) {
  return retainer->kind >= MEMPROF_HOLDER_GLOBAL;
}

// Adds its bytes and blocks to the one that is otherwise equal. Returns that one's number plus 1,
// or 0 if it cannot have such a parent.
uint32_t profile_add_retainer(struct profile *profile, struct retainer retainer);

// The stack with only the `depth` innermost frames of another.
uint32_t profile_add_cut_stack(struct profile *profile, uint32_t stack, size_t depth);
