// Holds a profile against one budget.
#pragma once

#include "analysis/compare/budget_scope.h"
#include "analysis/compare/pairing.h"
#include "views/terminal.h"

// From the best to the worst. In doubt is within, by a profile that may lack part of the figure.
enum verdict { VERDICT_WITHIN, VERDICT_IN_DOUBT, VERDICT_OVER };

// Prints the outcome, and the sites responsible if it is over. The analysis BEFORE is NULL without
// a baseline. With `allows_incomplete`, a baseline that is known only within bounds counts as the
// lower one.
enum verdict print_verdict(const struct terminal *terminal,
                           const struct analysis *const analyses[SIDES],
                           const struct budget *budget, bool allows_incomplete);
