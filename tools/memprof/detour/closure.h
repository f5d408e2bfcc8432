// Separates an allocator's code from the program's, when both are in one file. The allocator's code
// is taken to be the transitive closure of the direct calls from its entry points.
//
// `starts` is always the sorted start addresses of the file's functions, from function_starts().
#pragma once

#include "detour/code.h"

// The code of the function at position `rank` in `starts`, counted from 1. A rank is thus the
// number of functions that start at or below an address, with 0 left to mean none. The code ends at
// the next function, or at the end of the segment.
struct mp_range function_extent(const struct elf_file *file, const GArray *starts, size_t rank);

// `ranges` is a sorted array of mp_range.
bool ranges_hold(const GArray *ranges, uint64_t address);

// Returns the functions at `entries` and all that they reach by direct calls, as sorted mp_range.
GArray *find_closure(const struct elf_file *file, const GArray *starts, const GArray *entries);

// Joins the nearest ranges until there are no more than `limit`.
void coarsen_ranges(GArray *ranges, size_t limit);

// Whether any code outside `ranges` calls one of the addresses in `callees`.
bool is_called_from_outside(const struct elf_file *file, const GArray *ranges, GHashTable *callees);
