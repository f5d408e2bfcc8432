// Puts types into words and into JSON: those of a site, the typed share, and hot fields.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/sites/findings.h"
#include "analysis/sites/site_types.h"

#include <jansson.h>

// Such as "Point" or "Point[], char[] and 2 more". NULL if no stack of the site has a type. Free it
// with g_free().
char *describe_types(const struct analysis *analysis, const struct site *site);

// Whether a site's line would only repeat its type, or is not about a place in the code.
bool is_named_by_group(const struct analysis *analysis, const struct site *site);

// Appends the summary row (views/summary.h) with the typed share, if there is any or the user has
// asked about types.
void summarize_types(GPtrArray *rows, const struct analysis *analysis);

// Appends a note if the user has asked about types, and some are unknown.
void note_types(GPtrArray *notes, const struct analysis *analysis);

// The sentence of a `hot_ranges` finding with the names of fields, or NULL if those are unknown.
char *describe_hot_fields(const struct analysis *analysis, const struct finding *finding);

// Adds `type` and `fields` to the object of a `hot_ranges` finding. It leaves others alone.
void json_add_hot_fields(json_t *object, const struct analysis *analysis,
                         const struct finding *finding);

// The typed part of the totals.
json_t *json_typed(const struct analysis *analysis);

// The site's types, each with its part of the metric.
json_t *json_types(const struct analysis *analysis, const struct site *site, enum metric metric);
