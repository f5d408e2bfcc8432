// Sums, for each stack, the blocks that the leak scan found unreachable, and applies the
// suppressions: those given now, and those that the block's process has stored in the profile.
//
// A block is suppressed if a pattern matches its own stack, or the stack of the dropped block that
// it was lost with. A *dropped* block is a lost block that no other lost block points to, and the
// blocks behind it are *lost with* it.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/analysis.h"

// Fills in the analysis's `losses` and `suppression_matched`.
void find_losses(struct analysis *analysis);

static inline struct losses losses_of(const struct analysis *analysis, uint32_t stack) {
  return analysis->losses ? analysis->losses[stack] : (struct losses){0};
}

// For a site whose blocks were lost with dropped blocks: the stack of those dropped blocks that
// accounts for the most bytes. Otherwise NONE.
uint32_t lost_mostly_with(const struct analysis *analysis, const struct site *site);
