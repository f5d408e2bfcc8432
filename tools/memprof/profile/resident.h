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

// An amount of resident memory is notable from this many bytes, and from this fraction of the
// whole. Less is within the error of the kernel's counters, or too little to act on.
enum { NOTABLE_RESIDENT = 1 << 20, NOTABLE_SHARE_DIVISOR = 20 };

// The sample's total, or the kernel's own peak if that shows a rise that no RSS sample caught.
uint64_t briefly_resident(const struct memprof_picture *rss_sample);
