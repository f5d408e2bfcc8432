// A bump allocator for the runtime's bookkeeping. Its memory is freed all at once, or never.
//
// Invariant: allocated memory is zeroed, and is never moved or reused.
// Threads:   for use by one thread at a time. A zero-initialised arena is empty and ready.
#pragma once

#include "base/compiler.h"

struct mp_arena {
  uintptr_t next; // The unused part of the newest chunk is from `next` to `end`.
  uintptr_t end;
  size_t chunk_size;
  struct mp_arena_chunk *chunks;
};

// Returns NULL when out of memory. `alignment` is a power of two up to a cache line.
void *mp_arena_take(struct mp_arena *arena, size_t size, size_t alignment);

// Unmaps all of the arena's memory, and leaves the arena empty.
void mp_arena_drop(struct mp_arena *arena);
