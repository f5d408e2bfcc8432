// What the model keeps of inspections, besides the figures of their blocks.
//
// Terms:     inspection: the live blocks of one moment, found by walking the allocator.
//            model: the profiles in memory, summed by call stack (profile/profile.h).
// Invariant: a struct inspection that is all zeros is valid, and means that there was none.
#pragma once

#include "profile/raw_parts.h"
#include "support/index.h"

struct inspection {
  struct memprof_inspection facts;     // Summed over the inputs.
  struct memprof_kept_inspection kept; // The same for inspections of recorded processes.
  GArray *waste;                       // Of struct waste (profile/waste.h), or NULL.
  struct index waste_index;
  // Each array is NULL while it is empty. profile/labels.h describes the last two.
  GArray *bins; // Of memprof_bin. Those with the same names are added up.
  GArray *labels, *stack_types;
  struct index bin_index, label_index;
};

void inspection_add_facts(struct inspection *inspection, struct memprof_inspection added);
void inspection_add_bin(struct inspection *inspection, const struct memprof_bin *added);

// Adds the facts and the bins of one raw profile, if it has any.
void inspection_read(struct inspection *inspection, const struct raw_parts *parts);
void inspection_clear(struct inspection *inspection);

// The sum of all bins. Its names are empty.
struct memprof_bin inspection_bin_total(const struct inspection *inspection);
