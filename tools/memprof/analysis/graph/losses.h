// What each stack has lost, less what the user suppresses.
//
// Blocks are suppressed if a pattern matches their stack, or that of the dropped block that they
// were lost with.
#pragma once

#include "analysis/analysis.h"

// Fills in `losses`, and adds notes on what is missing and on patterns that matched nothing.
void find_losses(struct analysis *analysis);

static inline struct losses losses_of(const struct analysis *analysis, uint32_t stack) {
  return analysis->losses ? analysis->losses[stack] : (struct losses){0};
}

// The stack whose dropped blocks most of the site's other lost bytes went with, or NONE.
uint32_t lost_mostly_with(const struct analysis *analysis, const struct site *site);
