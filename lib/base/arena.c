#include "base/arena.h"

#include "os/mapping.h"

#define FIRST_CHUNK_SIZE (64 * MP_KIB)
#define LARGEST_CHUNK_SIZE MP_HUGE_PAGE_SIZE

struct mp_arena_chunk {
  struct mp_arena_chunk *older;
  size_t size;
} __attribute__((aligned(MP_CACHE_LINE)));

static void *add_chunk(struct mp_arena *arena, size_t size) {
  struct mp_arena_chunk *chunk =
      mp_map(size, "memprof bookkeeping", size == LARGEST_CHUNK_SIZE ? MP_MAP_DENSE : 0);
  if (!chunk)
    return NULL;
  *chunk = (struct mp_arena_chunk){arena->chunks, size};
  arena->chunks = chunk;
  return chunk + 1;
}

void *mp_arena_take(struct mp_arena *arena, size_t size, size_t alignment) {
  uintptr_t start = mp_round_up(arena->next, alignment);
  if (start + size >= arena->end) {
    size_t chunk_size = mp_min(mp_max(2 * arena->chunk_size, FIRST_CHUNK_SIZE), LARGEST_CHUNK_SIZE);
    if (size > chunk_size / 4)
      return add_chunk(arena, sizeof(struct mp_arena_chunk) + size);
    start = (uintptr_t)add_chunk(arena, chunk_size);
    if (!start)
      return NULL;
    arena->chunk_size = chunk_size;
    arena->end = (uintptr_t)arena->chunks + chunk_size;
  }
  arena->next = start + size;
  return (void *)start;
}

void mp_arena_drop(struct mp_arena *arena) {
  for (struct mp_arena_chunk *chunk = arena->chunks, *older; chunk; chunk = older) {
    older = chunk->older;
    mp_unmap(chunk, chunk->size);
  }
  *arena = (struct mp_arena){0};
}
