// The formats of `memprof export`. Each has a source file that defines write_NAME(), a
// file_producer whose context is an export_job.
//
// Terms:     file_producer: a callback that writes a file's contents (support/output_file.h).
#pragma once

#include "analysis/compare/pairing.h"

#include <stdio.h>

struct export_job {
  const struct analysis *analyses[SIDES]; // BEFORE is NULL unless two are compared.
  enum metric metric;                     // METRIC_COUNT if the user chose none.
  const char *baseline;                   // The path that the user gave for BEFORE.
  char *const *inputs; // The paths for AFTER, and the flags that choose what is counted.
};

enum { HTML_POOL_LIMIT = 8 }; // Each pool adds a whole set of data to the HTML report.

#define EXPORT_FORMATS(FORMAT)                                                                     \
  FORMAT(html) FORMAT(pprof) FORMAT(callgrind) FORMAT(massif) FORMAT(folded)

#define DECLARE_FORMAT(name) bool write_##name(FILE *stream, const void *job, GError **error);
EXPORT_FORMATS(DECLARE_FORMAT)

// The metric that the user chose with --by, or `otherwise`.
static inline enum metric job_metric(const struct export_job *job, enum metric otherwise) {
  return job->metric == METRIC_COUNT ? otherwise : job->metric;
}
