// The live-block scan, and access histograms. A block's lifetime and accesses normally reach the
// ledger when it is freed. Before a dump, this scan adds those of the blocks that are still live.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            stack entry: the ledger's record for one call stack (recorder/stack_entries.h).
//            tally: one thread's counters for one call stack (ledger/tally.h).
// Ordering:  any thread may add to a stack entry's histogram, atomically. A piece of a histogram is
//            published with a release exchange, and never removed.
// Context:   safe in a signal handler.
#pragma once

#include "blocks/store.h"
#include "recorder/ledger.h"

// Adds the buckets of a block that is being freed to its stack's histogram.
void mp_histogram_add(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer,
                      const struct mp_live_block *block);

// Counts the lifetimes and accesses of live blocks as if they were freed now. Other threads must be
// paused (see thread.h). The final scan of a process (`is_last`) adds to the tallies directly, and
// allocates nothing. An earlier scan stores its results separately, because the blocks will be
// counted again.
void mp_live_scan_run(struct mp_ledger *ledger, const struct mp_store *store, bool is_last);
// Marks the results of the latest scan as outdated, unless that was the final scan.
void mp_live_scan_withdraw(struct mp_ledger *ledger);
