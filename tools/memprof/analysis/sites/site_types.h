// Sums the types of stacks: for a site, for the whole analysis, and for --type.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/analysis.h"

// The stacks whose types have one name.
struct type_sum {
  const char *name;              // NULL for the stacks without a type.
  uint64_t values[METRIC_COUNT]; // Only of the metrics that add up.
};

// A type_sum for each type of the site, or of all sites if that is NULL. The highest in `metric` is
// first, and then the one that allocated most.
GArray *sum_by_type(const struct analysis *analysis, const struct site *site, enum metric metric);

// The part of a metric's total that is in stacks with a type.
uint64_t typed_value(const struct analysis *analysis, enum metric metric);

// The metric whose typed share a report gives: the peak, or else the live or the allocated bytes.
enum metric typed_metric(const struct analysis *analysis);

// By stack, whether its type matches any of `patterns`, which ends in NULL. Free it with g_free().
bool *stacks_of_types(const struct analysis *analysis, char *const *patterns);

// Marks the stacks without a type whose blocks have just the size of a type in `matching`, and so
// may be of that type. Both arrays are by stack. Returns whether there is any.
bool mark_lookalikes(const struct analysis *analysis, const bool *matching, bool *marks);
