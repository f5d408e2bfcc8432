// Writes the model as one raw profile, as if a single process had loaded every module once.
//
// Terms:     model: the profiles in memory, summed by call stack (profile/profile.h).
//            file_producer: a callback that writes a file's contents (support/output_file.h).
#pragma once

#include "profile/profile.h"

#include <stdio.h>

// A file_producer, for a `struct profile`. The caller checks the stream for write errors.
bool profile_write(FILE *stream, const void *profile, GError **error);
