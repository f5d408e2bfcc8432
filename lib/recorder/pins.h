// Finds the stacks whose few live blocks keep an allocator from giving back much free memory.
//
// A block pins the gap below it, if that is several times its size. No allocator says which of its
// free memory is resident, so the gaps are scaled down to add up to no more than that. glibc gives
// back only the top of its heap. Others give back any free slab, so there a block pins no more than
// one.
//
// Ownership: the thread that is looking; see runtime/rss_polls.h. Others may allocate meanwhile.
// Context:   safe in a signal handler. It takes time in proportion to the heap's extent.
#pragma once

#include "blocks/store.h"
#include "recorder/ledger.h"

void mp_pins_start(bool is_glibc);

// Does nothing unless the last picture shows much free memory, and more than any before.
void mp_pins_find(struct mp_ledger *ledger, const struct mp_store *store);
