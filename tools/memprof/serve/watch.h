// What the sites hold, and how fast they grow and allocate, from one snapshot to the next.
#pragma once

#include "analysis/analysis.h"

enum column { COLUMN_LIVE, COLUMN_GROWTH, COLUMN_ALLOCATIONS, COLUMN_BYTES, COLUMN_COUNT };

struct watched_site {
  const struct site *site;
  uint64_t key; // The same from one snapshot to the next.
  // All but the first are for a second: the growth over the last minute, and the others since the
  // snapshot before.
  double figures[COLUMN_COUNT];
};

// All zeros has seen nothing.
struct watch {
  struct analysis *analysis;
  GArray *sites; // Of watched_site.
  double totals[COLUMN_COUNT];
  GQueue past;
  size_t wrappers; // How many were known.
};

// It takes over the analysis.
void watch_update(struct watch *watch, struct analysis *analysis);
void watch_sort(struct watch *watch, enum column column);
void watch_clear(struct watch *watch);
