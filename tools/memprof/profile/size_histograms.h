// How many of each stack's allocations were in each bin of sizes.
//
// Most stacks have one bin, so each has one word for its first bin, and only the others get a whole
// histogram. A struct that is all zeros is valid and empty.
//
// Invariant: a stack's histogram is known if its counts add up to the stack's allocations. They do
//            not if an input is older or from LLVM's runtime, and its sizes span bins.
#pragma once

#include "format/mem_info_block.h"
#include "format/size_bins.h"

#include <glib.h>

struct size_histograms {
  GArray *first_bins; // By stack.
  GHashTable *others; // From a stack's number to the mp_size_counts of its other bins.
};

void size_histograms_clear(struct size_histograms *self);

// `bin` is below MEMPROF_SIZE_BINS.
void size_histograms_add(struct size_histograms *self, uint32_t stack, size_t bin, uint64_t count);

// Adds the allocations of `mib` if they lie in one bin, in which case a profile has no rows for
// them.
void size_histograms_add_if_alike(struct size_histograms *self, uint32_t stack,
                                  const struct mp_mib *mib);

// Adds a stack's counts to `sum`. Returns how many allocations they cover.
uint64_t size_histograms_sum(const struct size_histograms *self, uint32_t stack,
                             struct mp_size_counts *sum);
