// Measures the idle memory of one process, from the referenced bits (collect/referenced_bits.h) of
// its watched blocks (ledger/idle_layout.h) and of its mappings.
//
// A *period* runs from one clearing of the bits to the reading before the next. A page is idle if
// it was not referenced in the last complete period, nor at a reading since.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
// Invariant: the ledger is untrusted. Time and memory are in proportion to its size.
// Threads:   for use by one thread at a time.
#pragma once

#include "collect/referenced_bits.h"

#include <memprof/idle_format.h>

// All times are in milliseconds.
struct idle_meter *idle_meter_new(uint64_t threshold);
void idle_meter_free(struct idle_meter *meter);

// Reads the bits. With `ends_period` it also clears them, which begins the next period. `now` is
// the time since the process started. Returns false if the process is out of reach.
bool idle_meter_read(struct idle_meter *meter, const struct process_monitor *monitor,
                     const struct shared_ledger *ledger, uint64_t now, bool ends_period);

// Appends the chunks of memprof/idle_format.h for a snapshot. A `failure` other than
// MEMPROF_IDLE_OFF replaces the figures.
void idle_meter_write(const struct idle_meter *meter, const struct taken_snapshot *taken,
                      enum memprof_idle_status failure, GString *chunks);
