// What the reader of a profile must know to trust the figures, in words.
#pragma once

#include "analysis/analysis.h"

void add_notes_on_figures(struct analysis *analysis);
