// Chooses the one profile that counts for each process, among its snapshots and copies of them.
#pragma once

#include "profile/raw_parts.h"

GHashTable *latest_profiles_new(void);

// First show it every profile, and then ask about each. `file` numbers the input.
void latest_profiles_add(GHashTable *latest_profiles, const struct raw_parts *parts, size_t file);
bool latest_profiles_take(GHashTable *latest_profiles, const struct raw_parts *parts, size_t file);
