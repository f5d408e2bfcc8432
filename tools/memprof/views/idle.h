// The words and the JSON for idle memory: its total and error, and its course over a series.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/analysis.h"
#include "views/terminal.h"

#include <jansson.h>

// Adds the summary's row, as a label and a text, if the profile has the metric.
void summarize_idle(GPtrArray *rows, const struct analysis *analysis);

// The error of the site's idle bytes and their share of its live bytes, in parentheses.
char *describe_idle(const struct analysis *analysis, const struct site *site);

// Explains why a run with --idle has no figure.
void note_idle(GPtrArray *notes, const struct analysis *analysis);

// Prints how the idle bytes have changed over the longest series of snapshots, if there is one.
void print_idle_series(const struct terminal *terminal, const struct analysis *analysis);

// Adds the fields beside `idle` to the object of a site, or of the totals if `site` is NULL.
void json_add_idle(json_t *object, const struct analysis *analysis, const struct site *site);

// The value of `run.idle`.
json_t *json_idle_run(const struct analysis *analysis);
