// The patterns by which users choose functions, files and modules.
#pragma once

#include "symbolize/symbols.h"

// A pattern, which may have the wildcards * and ?, matches the whole text or its end after a / or
// a ::. The text may be NULL.
bool pattern_matches(const char *pattern, const char *text);

// pattern_matches() for a call's function, ignoring template arguments. The exact signature matches
// too.
bool function_matches(const char *pattern, const struct call *call);
