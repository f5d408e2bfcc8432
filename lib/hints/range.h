// The one range of addresses that holds every cold block, so that a comparison tells them apart.
//
// Nothing is reserved, since that would count against limits that the program may set later. The
// range starts far from other mappings, and grows at its end until it meets one.
//
// Invariant: it is placed once, before the first cold block, and never moves. All of it is mapped
//            by us: its size rises after mapping, and falls before unmapping.
// Ordering:  whoever holds a cold block has it from a thread that saw a size that includes it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { COLD_SPAN_BITS = 16, COLD_SPAN_SIZE = 1 << COLD_SPAN_BITS };

extern struct cold_range {
  uintptr_t start; // A multiple of COLD_SPAN_SIZE, as is the capacity.
  size_t size;
  size_t capacity; // The most that it may grow to. A heap may keep a table from there on.
} __memprof_cold_range;

static inline size_t cold_range_size(void) {
  return __atomic_load_n(&__memprof_cold_range.size, __ATOMIC_RELAXED);
}

static inline bool is_cold_block(const void *block) {
  return (uintptr_t)block - __memprof_cold_range.start < cold_range_size();
}

bool __memprof_cold_place(void);

// Maps zeros exactly there, unless something is in the way.
bool __memprof_cold_map(uintptr_t address, size_t size);

// Fresh zeros, right after the last that were taken if `alignment` allows. NULL if there is no
// room. `size` is a multiple of the page size. It takes no lock.
void *__memprof_cold_take(size_t size, size_t alignment);

// Unmaps the last `size` bytes. No other thread may be taking any.
void __memprof_cold_give_back(size_t size);

// After each allocation, if the kernel is to reclaim cold pages first.
void __memprof_cold_advise(size_t allocated);

#pragma GCC visibility pop
