// The rule by which clang decides that an allocation is cold, meaning long-lived and seldom
// accessed. The tool applies the same rule to predict which hints a rebuild would get.
#pragma once

#include "format/mem_info_block.h"

#include <stdbool.h>

struct cold_rule {
  double density;  // Accesses per byte and second must be below this.
  double lifetime; // The mean lifetime, in seconds, must be at least this.
};

#define COMPILER_COLD_DENSITY 0.05
#define COMPILER_COLD_LIFETIME 200

double mean_lifetime_seconds(const struct mp_mib *mib);
double mean_lifetime_density(const struct mp_mib *mib);

struct cold_verdict {
  bool too_short, too_busy; // Whether the blocks die too soon, or are accessed too often.
  bool is_near_miss; // Whether it is not cold, but close to it or probably cold in a longer run.
};

struct cold_verdict judge_coldness(struct cold_rule rule, const struct mp_mib *mib,
                                   uint64_t run_milliseconds);

static inline bool is_cold(struct cold_verdict verdict) {
  return !verdict.too_short && !verdict.too_busy;
}
