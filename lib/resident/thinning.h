// Thins a time series that has too many items, keeping its peaks. The heap timeline, the RSS
// samples, the collector's RSS polls and the joint timeline of several processes all use this.
//
// Terms:     RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
//            collector: the part of the tool that writes the profiles (protocol/collector.h).
// Invariant: it stays inside the array, even if another process changes the items meanwhile.
// Context:   calls no libc function; safe inside malloc and in a signal handler.
#pragma once

#include "base/compiler.h"

struct mp_thinning {
  size_t item_size;                     // Each item must begin with its time, as a uint64_t.
  uint64_t interval;                    // The series is cut into intervals of this length.
  uint64_t (*height)(const void *item); // If NULL, all items are equally high.
  bool keeps_edges;                     // Also keep the first and last item of each interval.
};

// Keeps the highest item of each interval, or the earliest of several that are equally high. Moves
// the kept items to the front of `items`, and returns their number.
size_t mp_thin_series(void *items, size_t count, struct mp_thinning how);
