// Turns the model into the indexed profile that clang reads, by running llvm-profdata.
//
// Terms:     model: the profiles in memory, summed by call stack (profile/profile.h).
#pragma once

#include "profile/profile.h"

// Multiplies the profile's total lifetimes by `stretch`, in place, and returns the result in the
// raw format.
GBytes *stretched_profile(struct profile *profile, unsigned stretch, GError **error);

// Runs `indexer`, an llvm-profdata, on the raw profile of `binary`. The file `index` is made whole
// or not at all.
bool run_indexer(const char *indexer, const char *binary, GBytes *raw, const char *index,
                 GError **error);
