// The cold range: the one address range that holds every cold (seldom accessed) block, so that
// operator delete can recognise such a block with one comparison.
//
// No address space is reserved, since that would count against limits that the program may set
// later. The range starts far from other mappings, and grows upwards until it meets one.
//
// Invariant: the range is placed once, before the first cold block, and never moves. All of it is
//            mapped by us, because `size` rises after mapping and falls before unmapping.
// Ordering:  `size` needs none. A thread that frees a cold block got the block from a thread that
//            saw a size which includes it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { COLD_SPAN_BITS = 16, COLD_SPAN_SIZE = 1 << COLD_SPAN_BITS };

extern struct cold_range {
  uintptr_t start; // A multiple of COLD_SPAN_SIZE, as is the capacity.
  size_t size;
  size_t capacity; // The largest possible size. A heap may keep a table beyond it.
} __memprof_cold_range;

static inline size_t cold_range_size(void) {
  return __atomic_load_n(&__memprof_cold_range.size, __ATOMIC_RELAXED);
}

static inline bool is_cold_block(const void *block) {
  return (uintptr_t)block - __memprof_cold_range.start < cold_range_size();
}

// Chooses the range's start and capacity. Returns false if there is no free place.
bool __memprof_cold_place(void);

// Maps zeros at exactly this address. Returns false if another mapping is there.
bool __memprof_cold_map(uintptr_t address, size_t size);

// Grows the range, and returns `size` new bytes of zeros, or NULL if there is no room. `size` is a
// multiple of the page size. Lock-free.
void *__memprof_cold_take(size_t size, size_t alignment);

// Unmaps the last `size` bytes of the range. No other thread may be in __memprof_cold_take().
void __memprof_cold_give_back(size_t size);

// With MEMPROF_HINTS=reclaim, call after each allocation. Now and then it advises the kernel to
// reclaim the range's pages first.
void __memprof_cold_advise(size_t allocated);

#pragma GCC visibility pop
