// One allowance for the large caches of all threads, so that memory does not grow as threads times
// stacks. A thread that gets none goes on with a small cache.
//
// Ordering: none; the sum is one atomic word.
#pragma once

#include "base/compiler.h"

// Every thread may have caches up to this size.
#define MP_SMALL_CACHE_SIZE (32 * MP_KIB)

// Returns NULL if the allowance or the memory is used up.
void *mp_cache_map(size_t size, const char *name);
void mp_cache_unmap(void *cache, size_t size);
