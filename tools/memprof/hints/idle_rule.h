// Decides which stacks of a profile recorded with --idle are cold, and states the result in the
// terms that the compiler reads: lifetimes and access densities.
//
// Invariant: the derived figures exist only in the model that `memprof flags --use` loads, and in
//            its cache. No report and no merged profile has them.
#pragma once

#include "profile/profile.h"

// Live bytes at the peak, by the verdict on their stacks.
struct idle_verdicts {
  uint64_t heap, cold;
  uint64_t unsure; // Their samples were idle, but too few.
};

// Gives each stack figures that are cold, or else not cold, under the compiler's default rule. The
// samples of a cold stack must have lived for `least_lifetime` seconds on average. With
// `drops_unsure`, a stack whose samples were idle but too few is left out of the profile.
struct idle_verdicts derive_coldness(struct profile *profile, double least_lifetime,
                                     bool drops_unsure);

// Replaces the stack's lifetime and density with those that stand for the verdict.
void set_coldness(struct profile *profile, uint32_t stack, bool is_cold);

// Whether the stack's figures stand for cold.
static inline bool is_derived_cold(const struct profile *profile, uint32_t stack) {
  return MEASURE(profile, stack, mib.total_lifetime) != 0;
}
