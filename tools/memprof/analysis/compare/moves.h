// Pairs the sites that have only moved between two builds: to a renamed function or another file,
// into a new helper, or out of one. Their own names differ, so they are matched by their callers.
//
// Two sites match if their largest stacks have the same functions further out, and their blocks
// have about the same size. Sites that share nothing but a caller must also allocate about as much.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/compare/pairing.h"

// `pairs` is an array of site_pair. Joins those that have one side each and match.
void pair_moved_sites(const struct analysis *const analyses[SIDES], GArray *pairs);
