// Counts accesses that the compiler does not count inline.
//
// Only counters under the heap are ever read, so a range anywhere else is passed over. Before
// start-up the heap is empty, and nothing is counted.
#pragma once

#include "blocks/shadow.h"
#include "blocks/slab_heap.h"

// `size` is evaluated only for a range in the heap, so it may be costly.
#define MP_COUNT_RANGE(start, size)                                                                \
  (mp_heap_holds(start) ? mp_shadow_count_range((uintptr_t)(start), size) : (void)0)
