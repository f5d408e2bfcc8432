// Which code is an allocator's, in a file that also has the program's.
#pragma once

#include "divert/code.h"

// The functions at `entries`, and all that they call directly, as rising mp_range.
GArray *find_closure(const struct elf_file *file, const GArray *starts, const GArray *entries);

// Joins the nearest ranges until there are no more than `limit`.
void coarsen_ranges(GArray *ranges, size_t limit);

// Whether any code outside `ranges` calls one of the addresses in `callees`.
bool is_called_from_outside(const struct elf_file *file, const GArray *ranges, GHashTable *callees);
