// Finds pins: the stacks whose few live blocks keep an allocator from returning much free memory to
// the kernel.
//
// A block pins the gap below it, if the gap is several times the block's size. No allocator reports
// which of its free memory is resident, so the gaps are scaled down to add up to at most the
// resident free memory. glibc returns only the top of its heap, so a whole gap counts. Other
// allocators return any free slab, so there a block pins at most one slab.
//
// Terms:     RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
// Threads:   call only from the thread that is polling the RSS; see runtime/rss_polls.h. Other
//            threads may allocate meanwhile.
// Context:   safe in a signal handler. It takes time in proportion to the heap's address range.
#pragma once

#include "blocks/store.h"
#include "recorder/ledger.h"

void mp_pins_start(bool is_glibc);

// Does nothing unless the last RSS sample shows much free memory, and clearly more than at the
// previous search.
void mp_pins_find(struct mp_ledger *ledger, const struct mp_store *store);
