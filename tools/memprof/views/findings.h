// The words for findings, and for what the compiler's hints could gain.
#pragma once

#include "analysis/sites/hints.h"

extern const char *const finding_names[FINDING_KINDS];
extern const char *const hint_names[MEMPROF_MAKER_COUNT]; // NULL where there is no total.

// A sentence or two. Free the result with g_free().
char *describe_finding(const struct analysis *analysis, const struct finding *finding);

// The sentences under "What to expect" in `report --by cold`.
GPtrArray *describe_outlook(const struct analysis *analysis);
