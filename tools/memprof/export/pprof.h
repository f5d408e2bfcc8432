// pprof's format as a Go program serves it: four sample types, and perhaps a difference.
#pragma once

#include "analysis/analysis.h"

#include <stdio.h>

// The four figures of each stack at some time. Release it with g_hash_table_unref().
GHashTable *pprof_remember(const struct analysis *analysis);

struct served_pprof {
  const struct analysis *analysis;
  enum metric shown_first;
  GHashTable *earlier; // May be NULL.
  uint64_t milliseconds_since;
};

// A file_producer.
bool write_served_pprof(FILE *stream, const void *served, GError **error);
