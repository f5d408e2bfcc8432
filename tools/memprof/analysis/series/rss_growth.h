// Finds which parts of a process's RSS have grown over a series of snapshots.
//
// Invariant: the profiler's own memory is in no figure.
#pragma once

#include "analysis/series/trend.h"

#include <glib.h>
#include <memprof/extension_format.h>

// What is followed over a series. The numbers below these are those of memprof_resident_part.
enum {
  // After attaching, in place of the heap and the allocator, which cannot be told apart.
  FOLLOWED_MALLOC = MEMPROF_IN_PROFILER,
  FOLLOWED_LAZILY_FREED, // It lies within the parts.
  FOLLOWED_SWAPPED,      // It lies outside the RSS.
  FOLLOWED_TOTAL,
  FOLLOWED_COUNT,
};

struct followed_part {
  unsigned part;
  uint64_t *sizes; // By snapshot.
  uint64_t rise;   // From the first snapshot to the last, or 0 if it fell.
  struct trend trend;
};

struct rss_growth {
  struct followed_part total;
  size_t count;
  // Those that rose by enough to matter: the parts of the RSS, by their rise, and then the lazily
  // freed and the swapped memory.
  struct followed_part parts[FOLLOWED_COUNT];
};

// There is an RSS sample for each of the `count` times, which are as for trend_of().
struct rss_growth *find_rss_growth(const uint64_t *times,
                                   const struct memprof_picture *const *rss_samples, size_t count,
                                   uint64_t sample_interval);

// Does nothing to NULL.
void rss_growth_free(struct rss_growth *self);
