// How a run finds its *missing processes*: those that began and left no final profile. The totals
// of such a run are incomplete, so `memprof check` must not pass it.
//
// The main mechanism is a list in each ledger. A parent adds the id of each child that may be
// missing, as a *pending child*. The collector removes the children that have connected to it, and
// the profile that it writes last lists the rest. Without a collector, the parent's own profile
// lists them.
//
// Three more records remain, because each covers a case that this list cannot:
// - The collector's registry (collect/process_registry.h) outlives the parents' ledgers, and also
//   knows of profiles that could not be written.
// - A marker file in the output folder tells of a collector that was killed before it had written
//   all profiles.
// - Without a collector, forked children record themselves in a table that they share with the
//   parent (runtime/missing_processes.c), since nobody else can tell whether they have written a
//   profile.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            collector: the part of the tool that writes the profiles (protocol/collector.h).
// Ordering:  a slot is claimed, and freed by the collector, with a compare-and-swap. 0 is free.
#pragma once

#include "ledger/layout.h"

// Stands for any number of missing processes whose ids are not known.
#define MP_UNKNOWN_PROCESSES ((struct memprof_owed){0, 0})

#define MP_FOR_EACH_CHILD_SLOT(slot, header)                                                       \
  for (uint32_t *slot = (header)->pending_children;                                                \
       (slot) < (header)->pending_children + MP_PENDING_CHILD_CAPACITY; (slot)++)
