// The figures of `memprof top`: each site's live bytes, and its rates of growth and allocation,
// from successive snapshots of a process.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/analysis.h"

enum column {
  COLUMN_LIVE,
  COLUMN_GROWTH,
  COLUMN_ALLOCATIONS,
  COLUMN_BYTES,
  COLUMN_IDLE,
  COLUMN_COUNT
};

struct watched_site {
  const struct site *site;
  uint64_t key; // Identifies the site from one snapshot to the next.
  // COLUMN_LIVE and COLUMN_IDLE are in bytes, and the others are per second: growth over the last
  // minute, and allocations and bytes since the previous snapshot.
  double figures[COLUMN_COUNT];
};

// A watch starts as all zeros.
struct watch {
  struct analysis *analysis;
  GArray *sites; // Of watched_site.
  double totals[COLUMN_COUNT];
  GQueue past;
  size_t wrappers; // How many wrappers the last analysis knew.
};

// Adds the next snapshot. The watch owns `analysis` from then on.
void watch_update(struct watch *watch, struct analysis *analysis);
void watch_sort(struct watch *watch, enum column column);
void watch_clear(struct watch *watch);
