// Names the variables that a profile's roots lie in, from the symbol tables.
#pragma once

#include "symbolize/locator.h"

// Fills in `names`, by holder number, for the globals in one module. `holders` has their numbers.
// `located` may have no binary. `label` stands for the module where there is no symbol.
void name_globals(const struct profile *profile, const GArray *holders,
                  const struct located *located, const char *label, const char **names);
