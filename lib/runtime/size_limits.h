// Enforces the options of LLVM's runtime that limit sizes: max_allocation_size_mb, mmap_limit_mb,
// soft_rss_limit_mb and hard_rss_limit_mb. They apply only to the linked runtime.
//
// Terms:     linked runtime: the one built into a program, with its own allocator.
#pragma once

#include "base/compiler.h"

// Larger allocations fail. It is 0 while the RSS is above the soft limit.
MP_SHARED size_t mp_allocation_limit;

// Returns the limit on one allocation that the options set.
size_t mp_largest_allocation(void);

// Reads the RSS, and updates mp_allocation_limit. Ends the process if it is above the hard limit.
void mp_check_rss_limits(void);

// Ends the process if the heap is above its limit.
void mp_check_heap_limit(uint64_t heap_size);
