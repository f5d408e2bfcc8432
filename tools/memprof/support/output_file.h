// Writes a file so that it is either replaced whole or left as it was.
//
// Invariant: a replaced file keeps its mode, access control list, owner and group, as far as we may
//            set them. Nobody who could not read the old file can ever read the new one.
#pragma once

#include "support/failure.h"

#include <stdio.h>

typedef bool file_producer(FILE *stream, const void *context, GError **error);

// "-" is standard output. A descriptor such as /dev/stdout, a device or a pipe is written in place.
bool write_output_file(const char *path, file_producer *produce, const void *context,
                       GError **error);
