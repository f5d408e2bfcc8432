// The distribution of the sizes that a site has allocated.
#pragma once

#include "analysis/analysis.h"

// The allocations with a size in one range. The range is a bin of the histogram, cut to the site's
// smallest and largest size.
struct size_range {
  uint64_t min_size, max_size, allocations;
};

// Returns a GArray of the size_range that have allocations, smallest first. Returns NULL if an
// input lacks the histogram, or the site has no allocations.
GArray *site_sizes(const struct analysis *analysis, const struct site *site);
