// Measures the figure that a budget limits: that of the whole profile, or of the stacks through the
// budget's function. Where the profile does not give it exactly, the result is a pair of bounds.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/compare/budget.h"
#include "analysis/sites/function_frames.h"
#include "analysis/sites/own_peak.h"

// An analysis, narrowed to what one budget covers.
struct scoped {
  const struct analysis *whole;
  struct site *sites; // Copies of `whole`'s, with the budget's metric narrowed to the function.
  bool *counted;      // By stack: whether it certainly passes through the function.
  struct bounds total;
  bool is_uncertain;           // True if some stacks may or may not pass through the function.
  uint64_t with_uncertain;     // The upper bound if they all do.
  enum membership uncertainty; // Of the largest such stack. OUTSIDE means that it was cut.
  const struct call *uncertain_call; // Its innermost call that may be the function, or NULL.
  bool has_stacks;                   // Whether any stack is counted.
  bool is_saturated;                 // Whether a full histogram counter has lost accesses.
};

// The caller frees `sites` and `counted` with g_free().
struct scoped narrow_to_budget(const struct analysis *whole, const struct budget *budget);

// Whether the program or its libraries have such a function, even one that never allocates.
bool function_exists(const struct analysis *analysis, const char *pattern);
