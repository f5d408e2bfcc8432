// The JSON objects that `report`, `diff` and the HTML report share. docs/reference/json.md
// describes them. Scripts depend on them, so fields may be added but not changed.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/graph/retention_paths.h"
#include "views/metric_words.h"

#include <jansson.h>
#include <stdio.h>

enum { JSON_FORM_VERSION = 1 };

json_t *json_amount(uint64_t amount);
json_t *json_texts(const GPtrArray *texts);

// Each metric by name, or null where the profile lacks it.
json_t *json_metrics(const struct profile *profile, const uint64_t *values);

// The breakdown of the highest RSS, or null if it is unknown.
json_t *json_resident(const struct profile *profile);

json_t *json_call(const struct analysis *analysis, uint32_t call);

// The site's call. If the site is a thread or a process: its name, and the call that names `stack`.
json_t *json_site(const struct analysis *analysis, const struct site *site, uint32_t stack);
json_t *json_stack(const struct analysis *analysis, uint32_t stack);

// Prints the document and releases it.
void json_print(FILE *stream, json_t *document);

// Adds `root` and `path` to a site's object.
void json_add_retention_path(json_t *object, const struct analysis *analysis,
                             const struct retention_paths *all, const struct site *site);
