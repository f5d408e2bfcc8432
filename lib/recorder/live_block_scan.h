// Adds to the ledger what only the blocks themselves know: histograms, and the lives of live
// blocks.
//
// Ordering: any thread adds to a row's histogram, atomically. A piece is linked with a releasing
//           exchange, and never taken out.
// Context:  safe in a signal handler.
#pragma once

#include "blocks/store.h"
#include "recorder/ledger.h"

// For a block that has buckets and is being freed.
void mp_histogram_add(struct mp_ledger *ledger, struct mp_ledger_stock *stock,
                      const struct mp_live_block *block);

// Counts the live blocks as freed just now. Other threads are paused (see thread.h). The last
// survey adds to the tallies and needs no memory; any other is kept apart until it is withdrawn.
void mp_live_scan_run(struct mp_ledger *ledger, const struct mp_store *store, bool is_last);
void mp_live_scan_withdraw(struct mp_ledger *ledger);
