// What is asked of a run or an attachment.
#pragma once

#include <glib.h>
#include <stdint.h>

#define PROFILE_PREFIX "memprof.profraw"

struct recording {
  char *folder; // Absolute.
  struct namer *namer;
  uint64_t run_id;
  uint64_t sample_interval, depth_limit; // 0 for the runtime's own.
  uint64_t period;                       // Milliseconds between the snapshots of a series, or 0.
};

// Has the profile of each process that is running written now, and returns their paths.
typedef GPtrArray *profile_source(void *context);
