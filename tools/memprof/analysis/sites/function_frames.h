// Which frames are in a function, where the names may be incomplete.
//
// A function that was inlined has no frame of its own, so only debug information tells where it is.
// Invariant: a frame that could be in the function is never reported as outside it, unless it is in
//            the C or C++ library, or in a library of the distribution that shows no such function.
//            The same holds for a program of the distribution if the user's code has the function.
#pragma once

#include "analysis/analysis.h"

// From the least to the most certain.
enum membership {
  OUTSIDE,
  MAYBE_BY_BARE_NAME, // An inlined function is named without its class or namespace.
  MAYBE_INLINED,      // Nothing tells which functions were inlined there.
  INSIDE,
};

// An enum membership for each frame. Free it with g_free().
uint8_t *frames_in_function(const struct analysis *analysis, const char *pattern);
