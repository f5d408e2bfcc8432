// Decides when the collector should inspect the heap, for `memprof run --inspect`, and waits for
// it.
//
// No free is known to be the one that ends the last peak. So the heap is inspected whenever it
// turns down from a size above that of the last inspection, as far as a budget allows. The budget
// is in proportion to the heap's size, so all inspections together cost a fixed multiple of the
// last.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
// Invariant: an inspection and a dump never overlap. Other threads wait as they enter the recorder,
//            so that the heap does not fall while the collector stops them.
// Context:   called inside the recorder. All state is in the ledger, so a fork resets it.
#pragma once

#include "recorder/thread.h"

// Implements `on_fall` of mp_recorder_settings.
uint64_t mp_inspect_at_fall(struct mp_thread *self, struct mp_freed_block block, bool is_at_peak);
