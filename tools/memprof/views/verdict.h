// Checks a profile against one budget of `memprof check`, and prints the verdict.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/compare/budget_scope.h"
#include "analysis/compare/pairing.h"
#include "views/terminal.h"

// From the best to the worst. VERDICT_IN_DOUBT means that the figure is within the budget, but the
// profile may be missing part of it.
enum verdict { VERDICT_WITHIN, VERDICT_IN_DOUBT, VERDICT_OVER };

// Prints the outcome, and the sites responsible if it is over. The analysis BEFORE is NULL without
// a baseline. With `allows_incomplete`, a baseline that is known only within bounds counts as its
// lower bound.
enum verdict print_verdict(const struct terminal *terminal,
                           const struct analysis *const analyses[SIDES],
                           const struct budget *budget, bool allows_incomplete);
