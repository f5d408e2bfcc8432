// Mirrors the list of the profiler's own mappings (os/mapping.h) in the ledger, where another
// process can read it. resident/extent_list.h is the reader.
//
// The ledger's address lies in the page that a fork wipes, so a child never writes to its parent's.
//
// Ordering: a range's size is cleared first and stored last, with release. Then the version is
//           incremented.
// Context:  runs inside mp_map() and mp_unmap(), with no lock.
#pragma once

#include "recorder/ledger.h"

// Copies the list to `ledger`, and keeps that copy up to date from now on.
void mp_own_mappings_mirror(struct mp_ledger *ledger);
