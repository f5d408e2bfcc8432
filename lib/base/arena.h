// Memory for bookkeeping, handed out piece by piece and given back all at once or never.
//
// Invariant: what it hands out is zeroed, and is never moved or reused.
// Ownership: one thread at a time. An arena of all zeros is empty and ready.
#pragma once

#include "base/compiler.h"

struct mp_arena {
  uintptr_t next;
  uintptr_t end;
  size_t chunk_size;
  struct mp_arena_chunk *chunks;
};

// Returns NULL when out of memory. `alignment` is a power of two up to a cache line.
void *mp_arena_take(struct mp_arena *arena, size_t size, size_t alignment);

// Begins an empty arena in zeroed memory that the caller already has, and that is never unmapped.
void mp_arena_begin_in(struct mp_arena *arena, void *memory, size_t size);

// Unmaps all that the arena mapped.
void mp_arena_drop(struct mp_arena *arena);
