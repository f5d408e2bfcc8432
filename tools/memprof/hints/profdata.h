// Turns the model into the indexed profile that clang reads, by running llvm-profdata.
//
// Terms:     model: the profiles in memory, summed by call stack (profile/profile.h).
#pragma once

#include "profile/profile.h"

// Multiplies the profile's total lifetimes by `stretch`, in place, and returns the result in the
// raw format.
GBytes *stretched_profile(struct profile *profile, unsigned stretch, GError **error);

// Runs `indexer`, an llvm-profdata, on the raw profile of `binary`. The file `index` is made whole
// or not at all. If `binary` is NULL, `raw` is in the form that show_index() gives.
bool run_indexer(const char *indexer, const char *binary, GBytes *raw, const char *index,
                 GError **error);

// Returns the contents of an index as YAML, which takes LLVM 20 or later. Free it with g_free().
char *show_index(const char *indexer, const char *index, GError **error);
