// Adds raw profiles of any version, from either runtime, to the model.
//
// Invariant: memory and time grow with the bytes given, whatever they say.
#pragma once

#include "profile/census.h"
#include "profile/profile.h"

// Both go through the profiles that lie back to back in `bytes`, which are input number `file`.
// The first comes first for all inputs; see census.h. On failure the model is part filled.
bool profile_prescan(GHashTable *census, struct byte_range bytes, size_t file, GError **error);
bool profile_read(struct profile *profile, GHashTable *census, struct byte_range bytes, size_t file,
                  GError **error);

// For one profile, whatever others there are of its process.
bool profile_read_one(struct profile *profile, const struct raw_parts *parts, GError **error);

// Adds only what has names: modules, frames and globals, those of its pools included. Returns the
// module of each segment, or NULL if those are corrupt. Free the list with g_free().
const struct module **profile_read_frames(struct profile *profile, const struct raw_parts *parts);
