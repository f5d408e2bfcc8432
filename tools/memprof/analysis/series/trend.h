// Whether a series of sizes grows, and how steadily.
//
// Time is cut into a dozen stretches, and only the lowest size of each counts, since what a service
// frees again is noise above that. The first third is taken for warming up.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { TREND_LEAST_POINTS = 3 };

struct trend {
  // In rising order of concern.
  enum { TREND_NONE, TREND_SLOWING, TREND_UNEVEN, TREND_IN_STEPS, TREND_STEADY } kind;
  double rate; // Bytes an hour, after the first third.
};

// `times` are rising milliseconds. `sample_interval` is 0 unless the sizes are estimates.
struct trend trend_of(const uint64_t *times, const uint64_t *sizes, size_t count,
                      uint64_t sample_interval);
