// The own peak of a set of stacks: the most bytes that they had live at once, which need not be
// when the whole heap peaked. A profile records too little to give it exactly.
//
// Invariant: the true figure lies between the two bounds. For several processes it is the sum of
//            each process's own peak, as the heap's peak is.
#pragma once

#include "profile/profile.h"

struct bounds {
  uint64_t lower, upper;
};

// `counted` says, by stack number, which stacks are in the set.
struct bounds own_peak_of(const struct profile *profile, const bool *counted);
