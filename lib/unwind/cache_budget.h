// A memory budget that the large unwinding caches of all threads share, so that memory does not
// grow as threads times stacks. A thread that is refused continues with a small cache.
//
// Ordering: none; the sum is one atomic word.
#pragma once

#include "base/compiler.h"

// Caches up to this size do not count against the budget.
#define MP_SMALL_CACHE_SIZE (32 * MP_KIB)

// Returns NULL if the budget or the memory is used up.
void *mp_cache_map(size_t size, const char *name);
void mp_cache_unmap(void *cache, size_t size);
