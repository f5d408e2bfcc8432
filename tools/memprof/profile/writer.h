// Writes the model as one raw profile, as if a single process had loaded every module once.
#pragma once

#include "profile/profile.h"

#include <stdio.h>

// `profile` is a struct profile. Errors of the stream are left in the stream.
bool profile_write(FILE *stream, const void *profile, GError **error);
