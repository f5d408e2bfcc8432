// The words for metrics: their titles, their amounts, and why a profile lacks one.
#pragma once

#include "analysis/metrics.h"

// Appends a formatted text to a GPtrArray that owns its elements.
#define ADD_TEXT(list, ...) g_ptr_array_add(list, g_strdup_printf(__VA_ARGS__))

// Why the profile lacks the metric and what the user can do, as a clause. NULL if it has it.
const char *why_absent(const struct profile *profile, enum metric metric);

// The same for METRIC_LOST or METRIC_RETAINED, if at least one process lacks it.
const char *why_not_scanned(const struct profile *profile, enum metric metric);

// Fails with that explanation unless the profile has the metric.
bool require_metric(const struct profile *profile, enum metric metric, GError **error);

// The metric's heading. In a snapshot of a running process, live blocks are not called leaked.
const char *metric_title(const struct profile *profile, enum metric metric);

// "~" if the metric is an estimate from sampled allocations, and otherwise "".
static inline const char *estimate_mark(const struct profile *profile, enum metric metric) {
  return profile->run.sample_interval && metric != METRIC_MAPPED ? "~" : "";
}

struct words amount_in_words(enum metric metric, uint64_t amount);
struct words change_in_words(enum metric metric, uint64_t before, uint64_t after);

// The reason for a MEMPROF_MARKING_* value that is a failure.
const char *why_scan_failed(uint64_t outcome);
