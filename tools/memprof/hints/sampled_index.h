// Makes the compiler's indexed profile from a sampled one, which lacks most stacks.
//
// clang assumes that a profile has every stack. It keeps only as many frames of a cold stack as
// tell it from the others in the profile, and gives the hint to all stacks that have those frames.
// So each cold stack gets a *guard*: a copy that is not cold, and whose outermost frame is in no
// real function. The guard ends at the outermost function that has more than one caller, which
// makes clang keep all the frames that tell the cold stack from any other in the program.
#pragma once

#include "profile/profile.h"
#include "symbolize/locator.h"

// As run_indexer(), for a profile after derive_coldness(). `found` has the files of `module`.
// Fails, with the remedy, if the build lacks the debug information by which clang finds calls.
// With `trusts_samples` there are no guards, so a stack that was never sampled may get a cold hint.
bool make_sampled_index(const char *indexer, struct profile *profile, const struct module *module,
                        const struct located *found, bool trusts_samples, const char *index,
                        GError **error);
