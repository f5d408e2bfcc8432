// Chooses the one profile that counts for each process, among its snapshots and copies of them.
#pragma once

#include "profile/raw_parts.h"

GHashTable *census_new(void);

// First show it every profile, and then ask about each. `file` numbers the input.
void census_add(GHashTable *census, const struct raw_parts *parts, size_t file);
bool census_takes(GHashTable *census, const struct raw_parts *parts, size_t file);
