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

// Fills `values` with those of up to `limit` ranges that equal the innermost one at the address.
// Returns their number.
size_t ranges_find_equal(const GArray *ranges, uint64_t address, uint32_t *values, size_t limit);
