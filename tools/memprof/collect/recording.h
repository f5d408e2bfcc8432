// The settings of one `memprof run` or `memprof attach`, as the collector needs them.
#pragma once

#include "collect/file_names.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct recording {
  char *folder; // Absolute.
  struct file_names names;
  struct namer *namer;
  uint64_t run_id;
  uint64_t sample_interval, depth_limit; // 0 for the runtime's default.
  uint64_t period;                       // Milliseconds between the snapshots of a series, or 0.
  bool has_timed_out; // Stored once the command has ended, before its profile is written.
};

// Has the profile of each process that is running written now, and returns their paths.
typedef GPtrArray *profile_source(void *context);
