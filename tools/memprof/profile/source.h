// Writes a profile's source (format/raw_writer.h) to a stream, and lists the frames in it. So names
// can be added to a profile without holding it in memory or parsing it.
#pragma once

#include "format/raw_writer.h"
#include "profile/profile.h"

#include <stdio.h>

// Makes chunks to add to a profile's extension.
struct chunk_maker {
  GByteArray *(*make)(const void *context, const struct mp_profile_source *source);
  const void *context;
};

// Makes a source of `context`, and calls source_write().
typedef bool profile_producer(FILE *stream, const void *context, const struct chunk_maker *maker,
                              GError **error);

// `maker` may be NULL. The caller checks the stream for write errors.
void source_write(FILE *stream, const struct mp_profile_source *source, unsigned version,
                  const struct chunk_maker *maker);

// Adds to `profile` only what needs names: modules, frames and globals, including those of the
// pools. The innermost frames of each allocation stack are added as a stack. Returns the module of
// each segment. Free the array with g_free().
const struct module **source_list_frames(const struct mp_profile_source *source,
                                         struct profile *profile);
