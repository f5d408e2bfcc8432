// The summary of a profile, and what its reader must know to trust the figures, in words.
#pragma once

#include "views/analysis.h"

void add_notes_on_figures(struct analysis *analysis);

// Labels and their texts, alternating.
GPtrArray *summarize(const struct analysis *analysis);
