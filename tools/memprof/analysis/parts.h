// Analyses a part of a profile that is already loaded, such as one process or one thread name,
// without opening its files again.
#pragma once

#include "analysis/analysis.h"
#include "profile/inputs.h"

// The analysis of `inputs` under `options`, which are those of `whole` with narrower filters. It
// takes its names and its wrappers from `whole`. NULL if the filters cannot be applied.
struct analysis *analysis_of_part(struct inputs *inputs, const struct analysis *whole,
                                  const struct view_options *options);
