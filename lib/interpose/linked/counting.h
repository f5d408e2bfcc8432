// Counts accesses that the compiler does not count inline.
//
// Only the heap's counters are ever read, so a range anywhere else is ignored. Before start-up the
// heap is empty, and nothing is counted.
#pragma once

#include "blocks/slab_heap.h"
#include "blocks/split_shadow.h"

void mp_count_any_range(uintptr_t start, size_t size, enum mp_direction direction);

MP_INLINE void mp_count_range(uintptr_t start, size_t size, enum mp_direction direction) {
  if (MP_LIKELY(mp_shadow_is_short_range(size)))
    mp_shadow_count_short_range(start, size);
  else
    mp_count_any_range(start, size, direction);
}

// `size` is evaluated only for a range in the heap, so it may be costly.
#define MP_COUNT_RANGE(start, size, direction)                                                     \
  (mp_heap_holds(start) ? mp_count_range((uintptr_t)(start), size, direction) : (void)0)
#define MP_COUNT_READ(start, size) MP_COUNT_RANGE(start, size, MP_READ)
#define MP_COUNT_WRITE(start, size) MP_COUNT_RANGE(start, size, MP_WRITE)
