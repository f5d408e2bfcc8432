#include "resident/extent_list.h"

#include "base/heapsort.h"

// Sorts the list, and trims overlaps.
static struct mp_extent_cursor put_in_order(struct mp_listed_extent *list, size_t count) {
  mp_sort_by_address(list, count, sizeof *list);
  for (size_t at = 1; at < count; at++) {
    list[at].start = mp_max(list[at].start, list[at - 1].end);
    list[at].end = mp_max(list[at].end, list[at].start);
  }
  return (struct mp_extent_cursor){list, list + count};
}

struct mp_extent_lists mp_extents_copy(const struct mp_ledger_view *view,
                                       struct mp_listed_extent *room, size_t capacity) {
  size_t mappings = 0, first_block = capacity, steps = capacity;
  uint64_t block_bytes = 0;
  const struct mp_extent *extent;
  for (mp_ref ref = MP_ACQUIRE(view->header->resident.newest_extent);
       steps-- && (extent = mp_ledger_check(view, ref, sizeof *extent));
       ref = MP_LOAD(extent->older)) {
    const size_t size = MP_ACQUIRE(extent->range.size), start = MP_LOAD(extent->range.start);
    const uint32_t part = MP_LOAD(extent->part);
    if (!size || (size | start) >> 62 || part > MEMPROF_IN_PROFILER)
      continue;
    room[part == MEMPROF_IN_HEAP ? --first_block : mappings++] =
        (struct mp_listed_extent){mp_round_down(start, MP_PAGE_SIZE),
                                  mp_round_up(start + size, MP_PAGE_SIZE),
                                  part,
                                  MP_ACQUIRE(extent->mapper),
                                  0,
                                  0};
    block_bytes += part == MEMPROF_IN_HEAP ? size : 0;
  }
  return (struct mp_extent_lists){put_in_order(room, mappings),
                                  put_in_order(room + first_block, capacity - first_block),
                                  block_bytes};
}

// Returns the extent that contains the range's start, or NULL. Shortens the range to the next edge.
static struct mp_listed_extent *advance(struct mp_extent_cursor *cursor, struct mp_range *range) {
  while (cursor->next < cursor->end && cursor->next->end <= range->start)
    cursor->next++;
  if (cursor->next == cursor->end)
    return NULL;
  const bool holds = cursor->next->start <= range->start;
  range->size =
      mp_min(range->size, (holds ? cursor->next->end : cursor->next->start) - range->start);
  return holds ? cursor->next : NULL;
}

struct mp_piece mp_extents_piece(struct mp_extent_lists *lists, struct mp_range range) {
  struct mp_listed_extent *mapping = advance(&lists->mappings, &range);
  const bool is_block = advance(&lists->blocks, &range);
  return (struct mp_piece){range, mapping, is_block};
}
