// Puts the distribution of a site's sizes into words and into JSON.
#pragma once

#include "analysis/analysis.h"

#include <jansson.h>

// Lists the `limit` ranges with the most allocations, smallest first, as in "92% 17 B to 32 B, 7%
// 33 B to 64 B". Returns NULL if the distribution is unknown or has one range, if the
// allocations are few, or if the group is not a place in the code. Free it with g_free().
char *describe_sizes(const struct analysis *analysis, const struct site *site, size_t limit);

// An array of all ranges, or null if the distribution is unknown.
json_t *json_sizes(const struct analysis *analysis, const struct site *site);
