// The one range of addresses that holds every cold block, so that a comparison tells them apart.
//
// Invariant: it is reserved once, before the first cold block, and never moves. Its size is 0 until
//            then. What has been taken is readable and writable, and the rest is not.
// Ordering:  whoever holds a cold block has it from a thread that saw the range.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { COLD_SPAN_BITS = 16, COLD_SPAN_SIZE = 1 << COLD_SPAN_BITS };

extern struct cold_range {
  uintptr_t start; // A multiple of COLD_SPAN_SIZE, as is the size.
  size_t size;
} __memprof_cold_range;

static inline bool is_cold_block(const void *block) {
  return (uintptr_t)block - __memprof_cold_range.start < __memprof_cold_range.size;
}

bool __memprof_cold_reserve(void);

// Fresh zeros, right after the last that were taken if `alignment` allows. NULL if there is no
// room. `size` is a multiple of the page size. It takes no lock.
void *__memprof_cold_take(size_t size, size_t alignment);

// After each allocation, if the kernel is to reclaim cold pages first.
void __memprof_cold_advise(size_t allocated);

#pragma GCC visibility pop
