// Writes output through gzip.
//
// Terms:     file_producer: a callback that writes a file's contents (support/output_file.h).
#pragma once

#include "support/output_file.h"

struct compressed {
  file_producer *produce;
  const void *context;
};

// A file_producer that compresses another's output. Its context is a `struct compressed`.
bool write_compressed(FILE *stream, const void *compressed, GError **error);

static inline bool names_compressed_file(const char *path) { return g_str_has_suffix(path, ".gz"); }

// As write_output_file(), but compresses if the name ends in .gz.
bool write_as_named(const char *path, file_producer *produce, const void *context, GError **error);
