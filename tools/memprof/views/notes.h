// The notes under a report: sentences on what limits the figures, and what to do about it.
#pragma once

#include "analysis/compare/pairing.h"

// The notes for the audience of the analysis's options. The array owns its texts.
GPtrArray *notes_of(const struct analysis *analysis);

// Those that change how the short report is to be read. Its verdict has said the others, or they
// concern figures that it does not show.
GPtrArray *important_notes_of(const struct analysis *analysis);

// Only the notes on options that had no effect. An export prints these, and leaves the notes on the
// profile to the report.
GPtrArray *notes_on_options(const struct analysis *analysis);

// The notes of a comparison, in which a note on one side is marked "(old)" or "(new)". Without a
// BEFORE, the same as notes_of().
GPtrArray *notes_of_both(const struct analysis *const analyses[SIDES]);
