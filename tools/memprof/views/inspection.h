// Puts an inspection into words: its summary, its table of arenas or size classes, its notes, and
// its doubts as a gate. views/inspection_json.h has the JSON.
//
// Terms:     inspection: the live blocks of one moment, found by walking the allocator.
//            bin: an arena or a size class.
#pragma once

#include "analysis/compare/pairing.h"
#include "views/terminal.h"

// Appends summary rows (views/summary.h): the source and the allocator. Without a recording, it
// also appends the RSS and the live heap, which otherwise have rows already.
void summarize_inspection(GPtrArray *rows, const struct analysis *analysis);

// Prints the largest bins and the total. `top` is 0 for all.
void print_bins(const struct terminal *terminal, const struct profile *profile, size_t top);

// Prints the bins that changed most. Prints nothing unless both sides have bins.
void print_bin_changes(const struct terminal *terminal,
                       const struct analysis *const analyses[SIDES], size_t top);

// Appends the notes on an inspection, and on grouping by type or size.
void note_inspection(GPtrArray *notes, const struct analysis *analysis);

// Whether the metric comes from inspections alone. Such a figure is of one moment by definition, so
// it does not matter how the processes went on.
bool is_from_inspections(const struct profile *profile, enum metric metric);

// Why an inspection's figure may be too low, or NULL.
const char *doubt_about_inspection(const struct profile *profile, enum metric metric);

// Why a budget, which may be for a function or for resident memory, cannot be judged on a profile
// with an inspection; or NULL.
const char *why_unjudgeable(const struct analysis *analysis, bool has_function, bool is_resident);
