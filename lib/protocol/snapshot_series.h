// Keeps a process's profiles over time as numbered files: PREFIX.PID.snapshot-000001 and so on. If
// another process has left such a series, the names begin with PREFIX.PID.1, .2 and so on instead.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
// Context:   safe in a signal handler. The process and the collector both use it.
#pragma once

#include "os/placement.h"

// Call before a profile that nobody has requested replaces the process's current file. If that file
// is from a requested dump, it is kept as PREFIX.PID.snapshot-requested, in place of the one
// before.
void mp_series_keep_requested(struct mp_placement *placement, struct mp_series *series);

// Adds the profile that mp_placement_write() has just written to the series, and deletes some older
// snapshots. The first snapshot and the latest 32 stay. Of those between, 16 stay for each doubling
// of their age. Returns 0 or an errno value.
int mp_series_add(struct mp_placement *placement, struct mp_series *series, mp_producer *produce,
                  void *context);
