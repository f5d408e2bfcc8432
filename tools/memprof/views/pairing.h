// Matches the sites of two profiles, also when the program was edited and rebuilt in between.
//
// Sites are grouped by function and file name. Within one build they match by line. Across builds
// they match in order. If the function has gained or lost some, the size of their blocks tells
// which, and failing that their distance from the function's first line.
#pragma once

#include "views/analysis.h"

enum side { BEFORE, AFTER, SIDES };

struct site_pair {
  const struct site *sites[SIDES]; // One may be NULL.
};

// The name without the numbers of its lambdas, which change when another is added. The result is
// `name` itself or an interned string.
const char *name_across_builds(const char *name);

// Every site of both is in exactly one pair.
GArray *pair_sites(const struct analysis *const analyses[SIDES]);

static inline uint64_t pair_value(const struct site_pair *pair, enum side side,
                                  enum metric metric) {
  return pair->sites[side] ? pair->sites[side]->values[metric] : 0;
}

// The side that names the pair.
static inline enum side pair_side(const struct site_pair *pair) {
  return pair->sites[AFTER] ? AFTER : BEFORE;
}

// The pairs that grew, or shrank, the most. `limit` may be 0 for all.
GPtrArray *rank_changes(const GArray *pairs, enum metric metric, bool growth, size_t limit);
