// Things worth saying about sites, in plain words, where the numbers support them.
#pragma once

#include "analysis/analysis.h"

struct finding {
  const char *kind; // For scripts: docs/reference/figures.md lists them.
  const struct site *site;
  char *text;
};

// All return arrays of finding: the weightiest `limit` of each kind, or all if that is 0.
GArray *find_findings(const struct analysis *analysis, size_t limit);
GArray *find_hidden_pools(const struct analysis *analysis);
GArray *find_near_misses(const struct analysis *analysis, size_t limit);
GArray *find_unhintable(const struct analysis *analysis, size_t limit);
