// Finds the innermost of nested address ranges in logarithmic time. libdw's own lookups of symbols
// and scopes are linear, and it cannot find clang's units at all, since clang writes no index.
#pragma once

#include <glib.h>
#include <stdint.h>

enum { NO_RANGE = UINT32_MAX };

GArray *ranges_new(void);

// Of equal ranges, the one with the highest value is the innermost.
void ranges_add(GArray *ranges, uint64_t start, uint64_t end, uint32_t value);

// Call once, after adding and before finding.
void ranges_finish(GArray *ranges);

// Returns the value, or NO_RANGE.
uint32_t ranges_find(const GArray *ranges, uint64_t address);
