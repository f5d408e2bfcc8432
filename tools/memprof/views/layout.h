// The output of `memprof report --layout`, as text and as JSON: each matching type's fields, holes
// and cache lines, its objects, and the accesses to its fields.
#pragma once

#include "views/terminal.h"

// Prints the `top` largest, or all if that is 0. Fails if the profile has no such layout.
bool print_layouts(const struct terminal *terminal, const struct analysis *analysis,
                   const char *pattern, size_t top, bool wants_json, GError **error);
