// Makes the configuration file for `memprof flags --use`, with which clang gives each cold `new` of
// a profiled program its hint. The file and the indexed profile are kept in the user's cache.
#pragma once

#include "analysis/analysis.h"
#include "launch/compiler.h"

struct hinted_build {
  const struct compiler *compiler;
  const struct view_options *options; // For the cold rule, --binary and --process.
  // The archive that acts on the hints. NULL in a build for profiling, whose runtime does that.
  const char *library;
  GPtrArray
      *warnings; // Gets a text, to be freed with g_free(), for each reason to expect less gain.
  bool trusts_samples; // As in make_sampled_index().
};

// Returns the path of the configuration file for the profiles at `paths`. Free it with g_free().
char *prepare_hinted_build(const struct hinted_build *build, char **paths, GError **error);
