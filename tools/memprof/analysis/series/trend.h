// Decides whether a series of sizes grows, and how steadily.
//
// The time is cut into twelve intervals, and only the lowest size in each counts, since memory that
// a service frees again is noise above that floor. The first third is ignored as warm-up.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { TREND_LEAST_POINTS = 3 };

struct trend {
  // In rising order of concern.
  enum { TREND_NONE, TREND_SLOWING, TREND_UNEVEN, TREND_IN_STEPS, TREND_STEADY } kind;
  double rate; // Bytes an hour, after the first third.
};

// `times` are in milliseconds, ascending. `sample_interval` is 0 unless the sizes are estimates
// from sampling.
struct trend trend_of(const uint64_t *times, const uint64_t *sizes, size_t count,
                      uint64_t sample_interval);
