// The summary at the top of a report: the command, the peak, the totals and the like.
#pragma once

#include "analysis/analysis.h"

// The summary's rows, as an array in which each label is followed by its text.
GPtrArray *summarize(const struct analysis *analysis);

// How the process ended, in words that follow "Ended". NULL if the profile does not say. Free the
// result with g_free().
char *describe_end(const struct process *process);
