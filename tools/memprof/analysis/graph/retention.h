// What stacks and sites retain: the bytes of their reachable blocks, and of all that those hold.
#pragma once

#include "analysis/analysis.h"
#include "profile/retainers.h"

// What libc keeps on purpose can hold other blocks, and does not count itself.
static inline uint64_t counted_bytes(const struct analysis *analysis,
                                     const struct retainer *retainer) {
  return is_root(retainer) || analysis->stack_roles[retainer->subject - 1].is_kept
             ? 0
             : retainer->bytes;
}

// Fills in `retained`, and the metric for the sites and the total.
void find_retention(struct analysis *analysis);

// What the chosen stacks retain together. `is_chosen` is by stack number.
uint64_t retained_by(const struct analysis *analysis, const bool *is_chosen);

// Goes through the holders that are not lost, each between a call for entering it, with `true`, and
// one for leaving it.
typedef void retainer_visitor(void *context, uint32_t number, bool is_entering);
void walk_retainers(const struct profile *profile, retainer_visitor *visit, void *context);
