// The result of the leak scan: which blocks are lost, and what keeps the others reachable. A
// retainer is either a root, such as a global or a thread's stack, or the blocks of one stack that
// its parent points to.
//
// Invariant: retainers form a forest in which a parent comes before its children. A tree of lost
//            blocks has dropped blocks (those that no other lost block points to) at the top, and a
//            tree of reachable blocks has a root.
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

// Adds the retainer, or adds its bytes and blocks to an equal one. Returns its number plus 1, or 0
// if its kind cannot have that parent.
uint32_t profile_add_retainer(struct profile *profile, struct retainer retainer);

// Adds a stack made of the `depth` innermost frames of `stack`, and returns its number.
uint32_t profile_add_cut_stack(struct profile *profile, uint32_t stack, size_t depth);

// Call once the completion of the runs is known. Takes out what children had lost when they crashed
// on purpose, unless --process has chosen the processes. A compiler discards the pointers that a
// function no longer needs on its way to abort(), so those blocks may only have been in use.
void retainers_finish(struct profile *profile);
