// Chooses the remedies for an allocator's resident free memory: the calls and settings that would
// give it back to the kernel.
//
// Invariant: a remedy has a figure only if the allocator's own data determine its effect.
#pragma once

#include "profile/profile.h"

// REMEDY(constant, name in JSON).
#define REMEDIES(REMEDY)                                                                           \
  REMEDY(TRIM, trim) /* One call that gives back the returnable pages. */                          \
  REMEDY(RETURN_AT_ONCE,                                                                           \
         return_at_once) /* A setting that gives pages back as they become free. */                \
  REMEDY(BACKGROUND_THREAD, background_thread) /* jemalloc's, which gives them back later. */      \
  REMEDY(ONE_ARENA, one_arena) /* Lets glibc's threads reuse each other's free memory. */

#define REMEDY_CONSTANT(constant, name) REMEDY_##constant,
enum remedy_kind { REMEDIES(REMEDY_CONSTANT) REMEDY_KINDS };

struct remedies {
  size_t count;
  struct remedy {
    enum remedy_kind kind;
    uint64_t bytes; // By how much the RSS would fall, or 0 if that cannot be predicted.
    bool is_lower_bound;
  } list[REMEDY_KINDS];
};

// `row` is one of the profile's. A remedy that would gain too little to matter is left out.
struct remedies find_remedies(const struct profile *profile, const struct memprof_free_memory *row);
