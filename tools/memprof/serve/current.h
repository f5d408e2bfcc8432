// What the processes that are being profiled hold now.
#pragma once

#include "analysis/analysis.h"
#include "collect/recording.h"

struct source {
  profile_source *refresh;
  void *context;
  const struct view_options *options;
};

struct analysis *current_analysis(const struct source *source, GError **error);
