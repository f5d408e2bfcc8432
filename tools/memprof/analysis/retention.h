// What stacks and sites retain: the bytes of their reachable blocks, and of all that those hold.
#pragma once

#include "analysis/analysis.h"
#include "profile/holders.h"

// What libc keeps on purpose can hold other blocks, and does not count itself.
static inline uint64_t counted_bytes(const struct analysis *analysis,
                                     const struct holder_row *holder) {
  return is_root(holder) || analysis->stack_roles[holder->subject - 1].is_kept ? 0 : holder->bytes;
}

// Fills in `retained`, and the metric for the sites and the total.
void find_retention(struct analysis *analysis);

// What the chosen stacks retain together. `is_chosen` is by stack number.
uint64_t retained_by(const struct analysis *analysis, const bool *is_chosen);

// Goes through the holders that are not lost, each between a call for entering it, with `true`, and
// one for leaving it.
typedef void holder_visitor(void *context, uint32_t number, bool is_entering);
void walk_holders(const struct profile *profile, holder_visitor *visit, void *context);
