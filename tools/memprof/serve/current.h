// Analyses processes while they are still being profiled, for `memprof top` and --listen.
#pragma once

#include "analysis/analysis.h"
#include "collect/recording.h"

struct source {
  profile_source *refresh;
  void *context;
  struct view_options options;
  ended_source *take_ended; // NULL if there is only one process.
};

// Searching for better names than a fresh profile carries would slow every refresh, so the returned
// source does not search.
static inline struct source live_source(profile_source *refresh, void *context,
                                        struct view_options options) {
  options.places.trusts_carried_names = true;
  return (struct source){refresh, context, options, NULL};
}

// Has the processes' profiles written now, and analyses them. `earlier` is as for analysis_load().
// `source` must outlive the result.
struct analysis *current_analysis(const struct source *source, const struct analysis *earlier,
                                  GError **error);
