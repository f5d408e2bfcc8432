// Which code is an allocator's, in a file that also has the program's.
#pragma once

#include "base/compiler.h"
#include "detour/code.h"

// Of the function with that rank among `starts`, from 1: up to the next, or the end of the segment.
struct mp_range function_extent(const struct elf_file *file, const GArray *starts, size_t rank);

bool ranges_hold(const GArray *ranges, uint64_t address);

// The functions at `entries`, and all that they call directly, as rising mp_range.
GArray *find_closure(const struct elf_file *file, const GArray *starts, const GArray *entries);

// Joins the nearest ranges until there are no more than `limit`.
void coarsen_ranges(GArray *ranges, size_t limit);

// Whether any code outside `ranges` calls one of the addresses in `callees`.
bool is_called_from_outside(const struct elf_file *file, const GArray *ranges, GHashTable *callees);
