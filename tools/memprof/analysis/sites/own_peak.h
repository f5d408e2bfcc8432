// The most bytes that some stacks had live at once: their own peak, whenever the heap's was.
//
// Invariant: the true figure lies between the two bounds. For several processes it is the sum of
//            each one's, as the heap's peak is.
#pragma once

#include "profile/profile.h"

struct bounds {
  uint64_t lower, upper;
};

// `counted` is by stack.
struct bounds own_peak_of(const struct profile *profile, const bool *counted);
