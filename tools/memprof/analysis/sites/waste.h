// Makes findings of the waste that inspections have found (profile/waste.h), for the stacks that
// pass the filters. A finding is one change to the program, so it sums all sites that the change
// would affect, and names the heaviest.
#pragma once

#include "analysis/sites/findings.h"

// Appends the findings, largest first: at most `limit` of each kind, or all if that is 0. A profile
// without an inspection still gets those for small blocks, from its figures at the peak.
void find_waste(const struct analysis *analysis, size_t limit, GArray *findings);

static inline bool is_waste(const struct finding *finding) {
  return finding->kind >= FINDING_DUPLICATES && finding->kind <= FINDING_SMALL_BLOCKS;
}
