// The ranking of `--by growth`, as text and as JSON: the parts of the RSS and the sites that keep
// rising over a series of snapshots.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/series/growth.h"
#include "views/terminal.h"

#include <jansson.h>

// `top` is 0 for every site. With `brief`, nothing is printed unless something keeps growing.
void print_growth(const struct terminal *terminal, const struct analysis *analysis,
                  const struct growth *found, size_t top, bool brief);
json_t *json_growth(const struct analysis *analysis, const struct growth *found, size_t top);

// An object for each process whose RSS is known over its series.
json_t *json_rss_growth(const struct growth *found);

// The bytes by which a trend rises in an hour.
uint64_t rate_of(struct trend trend);

// By the kind of a trend.
extern const char *const trend_names[];
