// Checks a profile against one budget of `memprof check`, and prints the verdict.
#pragma once

#include "analysis/compare/budget_scope.h"
#include "analysis/compare/pairing.h"
#include "views/terminal.h"

// From the best to the worst. VERDICT_IN_DOUBT is within the budget, by a profile that may be
// missing part of the figure.
enum verdict { VERDICT_WITHIN, VERDICT_IN_DOUBT, VERDICT_OVER };

// Prints the outcome, and the sites responsible if it is over. The analysis BEFORE is NULL without
// a baseline. With `allows_incomplete`, a baseline that is known only within bounds counts as the
// lower one.
enum verdict print_verdict(const struct terminal *terminal,
                           const struct analysis *const analyses[SIDES],
                           const struct budget *budget, bool allows_incomplete);
