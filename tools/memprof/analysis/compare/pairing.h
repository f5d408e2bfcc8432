// Matches the sites of two profiles, even if the program was edited and rebuilt in between.
//
// Two sites can match only if their function and file name are equal, and two whole stacks only if
// all their functions are. Within one build they then match by line. Across builds they match in
// source order, preferring pairs with the same block size, and then pairs that are equally far from
// their function's first line. The sites that remain may have moved; see moves.h.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/analysis.h"

enum side { BEFORE, AFTER, SIDES };

struct site_pair {
  const struct site *sites[SIDES]; // One may be NULL.
  bool is_in_doubt;                // True if one build lacks names or lines for this code.
  bool has_moved;                  // True if the sites were matched by their callers.
};

// The name without the numbers of its lambdas, which change when another is added. The result is
// `name` itself or an interned string.
const char *name_across_builds(const char *name);

// An array of site_pair, in which every site of either analysis appears exactly once.
GArray *pair_sites(const struct analysis *const analyses[SIDES]);

static inline uint64_t pair_value(const struct site_pair *pair, enum side side,
                                  enum metric metric) {
  return pair->sites[side] ? pair->sites[side]->values[metric] : 0;
}

// The side whose site gives the pair its name.
static inline enum side pair_side(const struct site_pair *pair) {
  return pair->sites[AFTER] ? AFTER : BEFORE;
}

// The pairs that grew, or shrank, the most, leaving out those in doubt. `limit` may be 0 for all.
GPtrArray *rank_changes(const GArray *pairs, enum metric metric, bool growth, size_t limit);

struct stack_change {
  enum side side;
  uint32_t stack;
  uint64_t values[SIDES];
};

enum { CHANGED_STACKS = 3 };

struct stack_changes {
  size_t count;
  struct stack_change list[CHANGED_STACKS]; // The first is always filled.
};

// The pair's stacks that changed most in the same direction as the pair. `counted` says, by side
// and stack, which stacks to consider; NULL, or NULL for a side, means all.
struct stack_changes most_changed_stacks(const struct analysis *const analyses[SIDES],
                                         const struct site_pair *pair, enum metric metric,
                                         const bool *const counted[SIDES]);
