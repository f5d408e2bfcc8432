// The output of `memprof diff`, as text and as JSON: the sites that grew and shrank between two
// profiles.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/compare/pairing.h"
#include "views/report.h"

void print_diff(const struct terminal *terminal, const struct analysis *const analyses[SIDES],
                struct report_request request);
void print_diff_json(FILE *stream, const struct analysis *const analyses[SIDES],
                     struct report_request request);
