// Holds a profile against one budget.
#pragma once

#include "views/budget.h"
#include "views/page.h"
#include "views/pairing.h"

// Prints the outcome, and the sites responsible if it is over. Returns whether it is within.
// The analysis BEFORE is NULL without a baseline.
bool print_verdict(const struct page *page, const struct analysis *const analyses[SIDES],
                   const struct budget *budget);
