// The settings of one `memprof run` or `memprof attach`, as the collector needs them.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
#pragma once

#include "collect/file_names.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct recording {
  char *folder; // Absolute.
  struct file_names names;
  struct namer *namer; // Adds function names to profiles; see symbolize/namer.h.
  uint64_t run_id;
  uint64_t sample_interval, depth_limit; // 0 for the runtime's default.
  uint64_t period;                       // Milliseconds between the snapshots of a series, or 0.
  uint64_t idle_threshold;               // The milliseconds of --idle, or 0.
  // If not 0, the process that gets a last profile even if it has allocated nothing. A gate could
  // otherwise not tell it from a program that was not seen.
  int gated_process;
  // Whether only a profile with lost blocks needs source lines. The others then get their names
  // from symbol tables, since reading DWARF can take longer than a small test does.
  bool seeks_only_leaks;
  bool has_timed_out; // Whether `timeout` signalled us. Set before the command's final profile.
  bool inspects;      // Whether to inspect each heap near its peak.
  // The RSS at which to inspect a process, in bytes or in percent of its memory limit. 0 for none.
  uint64_t when_rss;
  double when_rss_percent;
  bool *has_any_passed; // The collector sets it once a process has reached that RSS.
  // Whether the tool may be killed the moment that a process ends, as a service manager does with
  // what is left of a service. An ending process then waits until its profile has been written.
  bool may_be_killed;
  void (*warn)(const char *message); // Shows a message at once. Any thread may call it.
};

// Has the profile of each process that is running written now, and returns their paths.
typedef GPtrArray *profile_source(void *context);

// The last profile of a program image.
struct ended_profile {
  uint64_t identity;
  char path[];
};

// Appends an ended_profile to `ended` for each image that has got its last profile since the call
// before. Free them with g_free().
typedef void ended_source(void *context, GQueue *ended);
