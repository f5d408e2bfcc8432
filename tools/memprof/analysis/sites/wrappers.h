// Functions that only pass a request for memory on, so that their callers are the sites to show.
//
// A wrapper allocates in few places, and its callers ask for different sizes: several callers, or
// two if its name speaks of allocating. Without such a name, it must call nothing else that
// allocates. What is inside a wrapper, with no other caller, is one too. Passing over one may bare
// the next.
#pragma once

#include "analysis/analysis.h"

// These do nothing unless the options have a set of wrappers. The first adds to it, the second
// gives them their origin, and the third, once there are sites, lists those that were passed over.
void find_wrappers(struct analysis *analysis);
void mark_wrappers(struct analysis *analysis);
void list_wrappers(struct analysis *analysis);
