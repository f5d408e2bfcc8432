// Adds raw profiles of any version, from either runtime, to the model.
//
// Invariant: memory and time grow with the bytes given, whatever they say.
#pragma once

#include "profile/profile.h"
#include "profile/raw_parts.h"

// Reads all the profiles that lie back to back in `bytes`. On failure the model is part filled.
bool profile_read(struct profile *profile, struct byte_range bytes, GError **error);
