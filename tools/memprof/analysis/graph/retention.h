// Computes retained bytes: those of a stack's or site's reachable blocks, plus those of the blocks
// that are reached through them. The input is the forest of retainers in profile/retainers.h.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/analysis.h"
#include "profile/retainers.h"

// The bytes that a retainer adds to a retained figure. A block that libc keeps on purpose can
// retain others, but adds nothing itself.
static inline uint64_t counted_bytes(const struct analysis *analysis,
                                     const struct retainer *retainer) {
  return is_root(retainer) || analysis->stack_roles[retainer->subject - 1].is_kept
             ? 0
             : retainer->bytes;
}

// Fills in the analysis's `retained`, and METRIC_RETAINED for the sites and the total.
void find_retention(struct analysis *analysis);

// What the chosen stacks retain together. `is_chosen` is by stack number.
uint64_t retained_by(const struct analysis *analysis, const bool *is_chosen);

// Walks the retainers that are not lost, depth first. It visits each twice: before its children,
// with `is_entering`, and after them.
typedef void retainer_visitor(void *context, uint32_t number, bool is_entering);
void walk_retainers(const struct profile *profile, retainer_visitor *visit, void *context);
