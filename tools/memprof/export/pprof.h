// Writes pprof's format as a Go program serves it over HTTP: four sample types (objects and bytes,
// allocated and in use), either in total or as the change since an earlier time.
//
// Terms:     file_producer: a callback that writes a file's contents (support/output_file.h).
#pragma once

#include "analysis/analysis.h"

#include <stdio.h>

// Saves the four figures of each stack, for use as `earlier`. Release the table with
// g_hash_table_unref().
GHashTable *pprof_remember(const struct analysis *analysis);

struct served_pprof {
  const struct analysis *analysis;
  enum metric shown_first;
  GHashTable *earlier; // From pprof_remember(), to be subtracted; or NULL.
  uint64_t milliseconds_since;
};

// A file_producer, for a `struct served_pprof`.
bool write_served_pprof(FILE *stream, const void *served, GError **error);
