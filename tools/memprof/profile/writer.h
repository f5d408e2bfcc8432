// Writes the model as one raw profile, as if a single process had loaded every module once.
//
// Terms:     model: the profiles in memory, summed by call stack (profile/profile.h).
#pragma once

#include "profile/source.h"

// A profile_producer, for a `struct profile`. The caller checks the stream for write errors.
bool profile_write(FILE *stream, const void *profile, const struct chunk_maker *maker,
                   GError **error);
