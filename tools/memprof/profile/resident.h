// Sums what the inputs say of their resident memory.
#pragma once

#include "profile/profile.h"
#include "profile/raw_parts.h"

void resident_add(struct resident *resident, const struct raw_parts *parts, bool is_alone);

// Sums the names, and keeps the largest.
void resident_finish(struct resident *resident);

// `name` is interned or NULL. Of two, the sum keeps their common start.
void measures_merge_resident(struct measures *sum, struct memprof_resident_figures figures,
                             const char *name);
void measures_add_resident(struct measures *sum, const struct memprof_resident_stack *added);
