// Adds raw profiles to the model. It reads every version of the format, from our runtimes or
// LLVM's.
//
// Terms:     model: the profiles in memory, summed by call stack (profile/profile.h).
// Invariant: memory and time grow only with the size of the input, even if that is corrupt.
#pragma once

#include "profile/profile.h"
#include "profile/raw_parts.h"

// Adds one raw profile and its pools, unless the options leave its process out. On failure the
// model is partly filled.
bool profile_read_one(struct profile *profile, const struct raw_parts *parts, GError **error);
