// What the views say about scopes and pauses (<memprof/scope.h>).
#pragma once

#include "analysis/sites/scope_view.h"

#include <jansson.h>

// Adds the summary's rows about scopes: pairs of a label and a text.
void summarize_scopes(GPtrArray *rows, const struct analysis *analysis);

// What the summary says of the peak in place of its time, or NULL if the peak is the heap's.
const char *scope_peak_in_words(const struct analysis *analysis);

void note_scopes(GPtrArray *notes, const struct analysis *analysis);

// Why the heap figures of `scope` may be too low, as a clause, or NULL. Without a scope it is about
// the whole analysis.
const char *doubt_about_scopes(const struct analysis *analysis, const struct named_scope *scope);

// Adds `scopes` and `paused` to a report's `run`.
void json_add_scopes(json_t *run, const struct profile *profile);

// Adds `scope` to an entry of a ranking, if the analysis is by scope or of scopes.
void json_add_scope(json_t *entry, const struct analysis *analysis, const struct site *site,
                    uint32_t stack);
