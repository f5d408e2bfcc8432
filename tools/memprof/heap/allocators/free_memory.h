// Measures how much resident free memory each allocator could give back to the kernel, from what
// the allocator walkers (walker.h) report. The allocator is never called.
#pragma once

#include "heap/allocators/walker.h"
#include "image/live.h"

#include <glib.h>

// The sum of the bins so far, by memprof_allocator. It starts as zeros.
struct free_memory_sum {
  struct memprof_free_memory rows[MEMPROF_ALLOCATOR_COUNT];
  uint64_t sizes[MEMPROF_ALLOCATOR_COUNT];         // Used and free bytes.
  uint64_t most_in_arena[MEMPROF_ALLOCATOR_COUNT]; // The most that one arena could give back.
};

// `allocator` is the name of a walker.
void free_memory_add(struct free_memory_sum *sum, const char *allocator,
                     const struct bin_usage *bin);

// Fills in a row for each allocator that is in real use, and zeros for the others.
void free_memory_finish(const struct free_memory_sum *sum, uint64_t unwalked, uint64_t time,
                        struct memprof_free_memory rows[MEMPROF_ALLOCATOR_COUNT]);

// The most CPU microseconds that any measurement takes. That is enough for about 2 GiB of blocks.
enum { FREE_MEMORY_CPU_LIMIT = G_USEC_PER_SEC };

// Measures a running process without stopping it. Leaves `rows` alone and returns false if it
// cannot be read, or if that takes over `cpu_limit` microseconds.
bool free_memory_measure(struct live_image *live, gint64 cpu_limit, uint64_t time,
                         struct memprof_free_memory rows[MEMPROF_ALLOCATOR_COUNT]);
