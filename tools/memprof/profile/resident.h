// Sums the inputs' RSS samples, which break resident memory down into heap, mappings, files and
// other parts.
#pragma once

#include "profile/profile.h"
#include "profile/raw_parts.h"

// Adds one raw profile. The samples over time are kept only if it `is_alone`, the only process so
// far.
void resident_add(struct resident *resident, const struct raw_parts *parts, bool is_alone);

// Merges the files and mappings that have the same name, and keeps only the largest.
void resident_finish(struct resident *resident);

// Adds a stack's resident figures to `sum`. `name` is its mapping's, interned, or NULL. If `sum`
// has another name, it keeps their common prefix.
void measures_merge_resident(struct measures *sum, struct memprof_resident_figures figures,
                             const char *name);
void measures_add_resident(struct measures *sum, const struct memprof_resident_stack *added);

// An amount of resident memory is notable if it is at least 1 MiB and at least 1/20 of the whole.
// Less is within the error of the kernel's counters, or too little to act on.
enum { NOTABLE_RESIDENT = 1 << 20, NOTABLE_SHARE_DIVISOR = 20 };

// The allocator's slack in a sample, if there is enough for advice on giving it back: 16 MiB, since
// any allocator has a few, and a tenth of the RSS. Otherwise 0.
uint64_t notable_slack(const struct memprof_picture *rss_sample);

// The sample's total, or the kernel's own peak if that shows a rise that no RSS sample caught.
uint64_t briefly_resident(const struct memprof_picture *rss_sample);

// A copy of the sample whose parts mean the same as those of `other`, which may be NULL.
struct memprof_picture comparable_rss_sample(const struct memprof_picture *rss_sample,
                                             const struct memprof_picture *other);

static inline bool is_part_known(const struct memprof_picture *rss_sample, size_t part) {
  return part > MEMPROF_IN_ALLOCATOR || !(rss_sample->flags & MEMPROF_PICTURE_UNKNOWN_HEAP);
}
