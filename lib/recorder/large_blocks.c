#include "recorder/large_blocks.h"

#include "base/word_map.h"
#include "recorder/extents.h"

static struct mp_word_map extents;

void mp_large_block_add(struct mp_thread *self, struct mp_range block) {
  uint64_t *place = mp_word_map_add(&extents, block.start / MP_LARGE_BLOCK, 0, &self->arena);
  if (place && !*place)
    *place = (uintptr_t)mp_extent_make(self, sizeof(struct mp_own_extent));
  struct mp_own_extent *extent = place ? (struct mp_own_extent *)*place : NULL;
  if (!extent)
    return;
  extent->part = MEMPROF_IN_HEAP;
  extent->range = block;
  mp_extent_publish(&self->maker, extent);
}

void mp_large_block_remove(struct mp_thread *self, uintptr_t address) {
  const uint64_t *place = mp_word_map_find(&extents, address / MP_LARGE_BLOCK);
  struct mp_own_extent *extent = place ? (struct mp_own_extent *)*place : NULL;
  if (!extent || extent->range.start != address)
    return;
  extent->range.size = 0;
  mp_extent_publish(&self->maker, extent);
}
