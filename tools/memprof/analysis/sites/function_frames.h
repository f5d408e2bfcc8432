// Decides which frames lie in a given function, for budgets such as `allocations in parse`. An
// inlined function has no frame of its own, so without full debug information the answer can be
// "maybe".
//
// Invariant: a frame that could be in the function is never OUTSIDE. The exceptions are frames in
//            the C or C++ library, in a system library where the function is not seen, and in a
//            system program (such as the shell) when the user's own code has the function.
#pragma once

#include "analysis/analysis.h"

// Whether a frame is in the function, from the least to the most certain.
enum membership {
  OUTSIDE,
  MAYBE_BY_BARE_NAME, // An inlined function is named without its class or namespace.
  MAYBE_INLINED,      // No debug information says what was inlined there.
  MAYBE_OF_TYPE,      // For a budget by type: its blocks have no type, and the size of that one.
  INSIDE,
};

// An enum membership for each frame. Free it with g_free().
uint8_t *frames_in_function(const struct analysis *analysis, const char *pattern);
