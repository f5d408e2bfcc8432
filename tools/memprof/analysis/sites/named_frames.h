// Finds a name for a site in stripped code, where only the exported functions have one.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/analysis.h"

// `innermost` is the stack's innermost call of the best origin. Returns it if it has a name, and
// otherwise its nearest caller in the same module that has one and is no wrapper. Without such a
// caller nearby the result has no name, so that the sites of a wholly stripped program stay apart.
uint32_t nearest_named_call(const struct analysis *analysis, const struct stack *stack,
                            uint32_t innermost);
