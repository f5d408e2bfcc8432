// The notes under a report: sentences on what limits the figures, and what to do about it.
#pragma once

#include "analysis/compare/pairing.h"

// The notes for the audience of the analysis's options. The array owns its texts.
GPtrArray *notes_of(const struct analysis *analysis);

// The notes of a comparison, in which a note on one side is marked "(old)" or "(new)". Without a
// BEFORE, the same as notes_of().
GPtrArray *notes_of_both(const struct analysis *const analyses[SIDES]);
