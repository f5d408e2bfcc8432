// Matches the sites of two profiles, also when the program was edited and rebuilt in between.
//
// Sites are grouped by function and file name, and whole stacks by all of their functions. Within
// one build they match by line. Across builds they match in order, so that as many as possible
// make blocks of the same size, and then lie as far from their function's first line.
#pragma once

#include "analysis/analysis.h"

enum side { BEFORE, AFTER, SIDES };

struct site_pair {
  const struct site *sites[SIDES]; // One may be NULL.
  bool is_in_doubt;                // Its partner may be there, in code that has no names.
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

// The pair's stacks that changed most, in the way that the pair did. `counted` says by stack number
// which to look at; it or either of its lists may be NULL for all.
struct stack_changes most_changed_stacks(const struct analysis *const analyses[SIDES],
                                         const struct site_pair *pair, enum metric metric,
                                         const bool *const counted[SIDES]);
