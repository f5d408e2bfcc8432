// Adds raw profiles of any version, from either runtime, to the model.
//
// Invariant: memory and time grow with the bytes given, whatever they say.
#pragma once

#include "profile/profile.h"
#include "profile/raw_parts.h"

// Adds one raw profile and its pools, unless the options leave its process out. On failure the
// model is partly filled.
bool profile_read_one(struct profile *profile, const struct raw_parts *parts, GError **error);

// Adds only what has names: modules, frames and globals, those of its pools included. Returns the
// module of each segment, or NULL if those are corrupt. Free the list with g_free().
const struct module **profile_read_frames(struct profile *profile, const struct raw_parts *parts);
