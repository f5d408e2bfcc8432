// The JSON of inspections and labels. docs/reference/json.md lists the fields.
//
// Terms:     inspection: the live blocks of one moment, found by walking the allocator.
//            label: what stands for the stack of blocks that have none (profile/labels.h).
#pragma once

#include "analysis/analysis.h"

#include <jansson.h>

// The facts and the bins, or null if the profile has no inspection.
json_t *json_inspection(const struct profile *profile);

// Adds `type`, `size` and `size_range`.
void json_add_label(json_t *object, struct label label);

// Sets to null those figures of an entry, or of the totals, that only a recording has.
void json_clear_recorded(json_t *figures, const struct profile *profile);

// Adds the inspection to a report's `run`, and sets to null what it lacks.
void json_complete_run(json_t *run, const struct profile *profile);
