// Keeps a histogram of sizes for each tally whose sizes vary. Most stacks allocate one size, so a
// tally gets its histogram only when a size falls into a second bin.
//
// Terms:     tally: one thread's counters for one call stack (ledger/tally.h).
// Invariant: a histogram counts all of its tally's allocations. A tally whose sizes span bins lacks
//            one only if memory ran out, and then never gets one.
// Ordering:  the release store of a tally's `sizes` publishes the counts to mp_tally_add_sizes().
#pragma once

#include "format/size_bins.h"
#include "recorder/stack_entries.h"

// The slow path of mp_count_size(), for a size beyond the extremes of a tally without a histogram.
void mp_count_new_size(struct mp_entry_maker *maker, struct mp_tally *tally, uint64_t size,
                       uint64_t weight);

// Call it before mp_tally_add_block().
MP_INLINE void mp_count_size(struct mp_entry_maker *maker, struct mp_tally *tally, uint64_t size,
                             uint64_t weight) {
  if (tally->sizes)
    ((uint64_t *)mp_ledger_at(&maker->ledger->view, tally->sizes))[mp_size_bin(size)] += weight;
  else if (MP_UNLIKELY(size < tally->min_size || size > tally->max_size))
    mp_count_new_size(maker, tally, size, weight);
}

// Returns a new histogram for the sum of two tallies, or 0 if that needs none or memory has run
// out.
mp_ref mp_sizes_of_both(struct mp_entry_maker *maker, const struct mp_tally *first,
                        const struct mp_tally *second);

// Keeps a histogram that is no longer in use, or 0, for the next one that this thread needs.
void mp_sizes_recycle(struct mp_entry_maker *maker, mp_ref sizes);

// Tells snapshots that they may need room for this many more rows of size histograms.
void mp_expect_size_rows(struct mp_entry_maker *maker, uint32_t count);
