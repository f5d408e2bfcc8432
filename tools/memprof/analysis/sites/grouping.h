// Applies the user's filters to the stacks, and groups those that pass into sites.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/analysis.h"

// Fills in `call_roles`. The calls must have their names.
void give_calls_roles(struct analysis *analysis);

// Fills in `stack_roles`, `sites` and `totals`. Wrappers and losses must be known.
void group_stacks(struct analysis *analysis);
