// Detects allocation wrappers such as xmalloc: functions that only pass a request for memory on, so
// that their callers are the sites worth showing.
//
// A function is a wrapper if it allocates in few places and several callers ask it for different
// sizes. Two callers are enough if its name suggests an allocator. With an ordinary name, it must
// allocate once, directly and in its first lines, and call nothing else that allocates: to miss a
// wrapper is better than to hide the user's function. A function that only a wrapper calls is a
// wrapper too. The search repeats, since skipping one wrapper can expose the next.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/analysis.h"

// Fills in `known_wrappers` and gives their calls ORIGIN_WRAPPER, if the options skip wrappers. It
// starts from the wrappers of `earlier`, which may be NULL. If the analysis is of only some
// processes, `whole` is that of all, and its wrappers are taken without a search. Else it is NULL.
void find_wrappers(struct analysis *analysis, const struct analysis *earlier,
                   const struct analysis *whole);

// Treats the wrappers of `other`, which may be NULL, as wrappers here too. Both analyses must have
// the same options.
void adopt_wrappers(struct analysis *analysis, const struct analysis *other);

// Fills in `wrappers` with those that were skipped in naming a site. Call it after group_stacks().
void list_wrappers(struct analysis *analysis);
