// The note that tells how to get names for the functions of node, the JVM, Python and other
// runtimes that generate code.
#pragma once

#include "analysis/analysis.h"

void note_generated_code(GPtrArray *notes, const struct analysis *analysis);
