// The few lines at the top of a report.
#pragma once

#include "analysis/analysis.h"

// Labels and their texts, alternating.
GPtrArray *summarize(const struct analysis *analysis);

// How it ended, as words that follow "Ended". NULL if the profile does not say. Free it with
// g_free().
char *describe_end(const struct process *process);
