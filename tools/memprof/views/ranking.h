// Prints rankings of sites, and findings, for the short and the full text report.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "views/terminal.h"

// Prints one site of a ranking with its callers, or with `brief` the first few. `all` is NULL
// unless the metric is METRIC_RETAINED.
void print_ranked_site(const struct terminal *terminal, const struct analysis *analysis,
                       const struct site *site, enum metric metric, struct retention_paths *all,
                       bool brief);

// Prints the heading and the first `top` sites, or all if that is 0.
void print_ranking(const struct terminal *terminal, const struct analysis *analysis,
                   enum metric metric, size_t top, bool brief);

// Prints an array of `struct finding` under the heading, or nothing if it is empty.
void print_findings(const struct terminal *terminal, const struct analysis *analysis,
                    const char *heading, const GArray *findings);
