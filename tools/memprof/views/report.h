// The output of `memprof report`, as text and as JSON: a verdict, a summary, rankings of sites,
// findings and notes.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "views/growth.h"

struct report_request {
  enum metric metric;  // METRIC_COUNT for an overview of all that the profile has.
  size_t top;          // 0 for every site.
  bool is_by_growth;   // Show the growing sites in place of the overview.
  bool is_top_default; // The user gave no --top.
  bool is_full;        // The overview has everything, and is not the short one of overview.h.
  // For the short overview: the arguments of `memprof report` that give the same analysis.
  char *const *arguments;
};

void print_report(const struct terminal *terminal, const struct analysis *analysis,
                  struct report_request request);
void print_report_json(FILE *stream, const struct analysis *analysis,
                       struct report_request request);
