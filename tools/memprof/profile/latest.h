// The inputs may hold several snapshots of one process, and copies of them. Their figures are
// cumulative, so only the latest may be summed. This table chooses it, in two passes.
#pragma once

#include "profile/raw_parts.h"

GHashTable *latest_profiles_new(void);

// The first pass: call this for every raw profile. `file` is the number of its input.
void latest_profiles_add(GHashTable *latest_profiles, const struct raw_parts *parts, size_t file);
// The second pass: returns whether this raw profile is the one to sum for its process.
bool latest_profiles_take(GHashTable *latest_profiles, const struct raw_parts *parts, size_t file);
