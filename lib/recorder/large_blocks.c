#include "recorder/large_blocks.h"

#include "base/word_map.h"
#include "recorder/extents.h"

static struct mp_word_map extents;

// The key of a block's extent in `extents`. Probes have the odd keys.
static uint64_t key_of(struct mp_range block) {
  return block.size >= MP_LARGE_BLOCK ? block.start / MP_LARGE_BLOCK * 2
                                      : (mp_range_end(block) - 1) / MP_PROBE_SPACING * 2 + 1;
}

void mp_block_extent_add(struct mp_thread *self, struct mp_range block, uint32_t weight) {
  uint64_t *place = mp_word_map_add(&extents, key_of(block), 0, &self->arena);
  if (place && !*place)
    *place = (uintptr_t)mp_extent_make(self, sizeof(struct mp_own_extent));
  struct mp_own_extent *extent = place ? (struct mp_own_extent *)*place : NULL;
  if (!extent || !weight)
    return;
  extent->part = MEMPROF_IN_HEAP;
  extent->probe_weight = block.size < MP_LARGE_BLOCK ? weight : 0;
  extent->range = block;
  mp_extent_publish(&self->maker, extent);
}

void mp_block_extent_remove(struct mp_thread *self, struct mp_range block) {
  const uint64_t *place = mp_word_map_find(&extents, key_of(block));
  struct mp_own_extent *extent = place ? (struct mp_own_extent *)*place : NULL;
  if (!extent || extent->range.start != block.start)
    return;
  extent->range.size = 0;
  mp_extent_publish(&self->maker, extent);
}
