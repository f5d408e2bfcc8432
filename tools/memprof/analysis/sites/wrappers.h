// Functions that only pass a request for memory on, so that their callers are the sites to show.
//
// A wrapper allocates in few places, and its callers ask for different sizes: several callers, or
// two if its name speaks of allocating. Without such a name, it must call nothing else that
// allocates. What is inside a wrapper, with no other caller, is one too. Passing over one may bare
// the next.
#pragma once

#include "analysis/analysis.h"

// Fills in `known_wrappers` and gives their calls ORIGIN_WRAPPER, if the options skip wrappers. It
// starts from the wrappers of `earlier`, which may be NULL.
void find_wrappers(struct analysis *analysis, const struct analysis *earlier);

// Treats the wrappers of `other`, which may be NULL, as wrappers here too. Both analyses must have
// the same options.
void adopt_wrappers(struct analysis *analysis, const struct analysis *other);

// Fills in `wrappers` with those that were skipped in naming a site. Call it after group_stacks().
void list_wrappers(struct analysis *analysis);
