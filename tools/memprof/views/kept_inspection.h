// The words and the JSON for the inspection that `memprof run --inspect` keeps in a profile: when
// it was made, and how near the heap was to its peak.
#pragma once

#include "analysis/analysis.h"

#include <jansson.h>

// Whether what is retained, the types and the waste are those of such an inspection.
static inline bool has_kept_inspection(const struct profile *profile) {
  return profile->inspection.kept.process_count;
}

// Adds a label and a text to the rows of a summary, if the profile has such an inspection.
void summarize_kept_inspection(GPtrArray *rows, const struct analysis *analysis);

// Adds the notes on processes that were not inspected, or far from their peak.
void note_kept_inspection(GPtrArray *notes, const struct profile *profile);

// `run.inspected` of the JSON report. Null without such an inspection.
json_t *json_kept_inspection(const struct profile *profile);
