// Tells whether a core from a debugger may lack a mapping. gcore leaves no trace of one with
// MADV_DONTDUMP, so its addresses look unmapped. A program that can still use the mapping has a
// pointer to there.
//
// Invariant: a dangling pointer looks the same, so the answer is only a reason to doubt the leaks.
#pragma once

#include "heap/scan.h"

// Whether a root or a block points to where such a mapping would be. Call it after
// heap_scan_read(). `loader` is an address in the dynamic loader, or 0.
bool points_to_hidden_mapping(struct heap_scan *scan, uint64_t loader);
