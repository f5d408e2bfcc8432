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

// Reads a range that its writer may be changing, and widens it to multiples of `unit`. Returns
// false if it is unused or absurd.
static bool read_range(const struct mp_range *range, size_t unit, struct mp_listed_extent *listed) {
  const size_t size = MP_ACQUIRE(range->size), start = MP_LOAD(range->start);
  listed->start = mp_round_down(start, unit);
  listed->end = mp_round_up(start + size, unit);
  listed->bytes = size;
  return size && !((size | start) >> 62);
}

// Copies the profiler's own mappings to the start of `room`, and returns their number.
static size_t copy_own(const struct mp_ledger_view *view, struct mp_listed_extent *room,
                       size_t capacity) {
  const struct mp_own_mappings *own = &view->header->own_mappings;
  size_t count = 0;
  for (size_t index = 0; index < mp_min(MP_COUNT(own->pages), capacity / MP_OWN_PAGE_SLOTS);
       index++) {
    const struct mp_range *page =
        mp_ledger_check(view, MP_ACQUIRE(own->pages[index]), MP_OWN_PAGE_SLOTS * sizeof *page);
    struct mp_listed_extent listed = {.part = MEMPROF_IN_PROFILER};
    for (size_t slot = 0; page && slot < MP_OWN_PAGE_SLOTS; slot++)
      if (read_range(page + slot, MP_PAGE_SIZE, &listed))
        room[count++] = listed;
  }
  return count;
}

// Moves the probes to the front of the list, and returns their number.
static size_t put_probes_first(struct mp_listed_extent *list, size_t count) {
  size_t probes = 0;
  for (size_t at = 0; at < count; at++)
    if (list[at].probe_weight) {
      const struct mp_listed_extent probe = list[at];
      list[at] = list[probes];
      list[probes++] = probe;
    }
  return probes;
}

// `room` gets the profiler's mappings and the other mappings at its start, and the probes and the
// large blocks at its end.
struct mp_extent_lists mp_extents_copy(const struct mp_ledger_view *view,
                                       struct mp_listed_extent *room, size_t capacity) {
  struct mp_extent_lists lists = {.own_version = MP_ACQUIRE(view->header->own_mappings.version)};
  const size_t own = copy_own(view, room, capacity);
  size_t low = own, high = capacity, steps = capacity - own;
  const struct mp_extent *extent;
  for (mp_ref ref = MP_ACQUIRE(view->header->resident.newest_extent);
       steps-- && (extent = mp_ledger_check(view, ref, sizeof *extent));
       ref = MP_LOAD(extent->older)) {
    struct mp_listed_extent listed = {.probe_weight = MP_LOAD(extent->probe_weight)};
    if (!read_range(&extent->range, listed.probe_weight ? 1 : MP_PAGE_SIZE, &listed) ||
        (listed.part = MP_LOAD(extent->part)) > MEMPROF_IN_PROFILER ||
        (listed.probe_weight &&
         (listed.part != MEMPROF_IN_HEAP || listed.bytes > MP_PROBE_SPACING)))
      continue;
    lists.block_bytes += listed.part == MEMPROF_IN_HEAP && !listed.probe_weight ? listed.bytes : 0;
    listed.bytes = 0;
    listed.mapper = MP_ACQUIRE(extent->mapper);
    room[listed.part == MEMPROF_IN_HEAP ? --high : low++] = listed;
  }
  const size_t probes = put_probes_first(room + high, capacity - high);
  lists.own = put_in_order(room, own);
  lists.mappings = put_in_order(room + own, low - own);
  lists.probes = put_in_order(room + high, probes);
  lists.blocks = put_in_order(room + high + probes, capacity - high - probes);
  return lists;
}

// Lists ranges as extents of one part, in `room`.
static struct mp_extent_cursor list_ranges(const struct mp_range *ranges, size_t count,
                                           uint32_t part, struct mp_listed_extent *room) {
  size_t used = 0;
  for (size_t index = 0; index < count; index++) {
    room[used] = (struct mp_listed_extent){.part = part};
    used += read_range(ranges + index, MP_PAGE_SIZE, room + used);
  }
  return put_in_order(room, used);
}

struct mp_extent_lists mp_extents_from_ranges(const struct mp_range *allocator,
                                              size_t allocator_count, const struct mp_range *blocks,
                                              size_t block_count, struct mp_listed_extent *room) {
  struct mp_extent_lists lists = {
      .mappings = list_ranges(allocator, allocator_count, MEMPROF_IN_ALLOCATOR, room),
      .blocks = list_ranges(blocks, block_count, MEMPROF_IN_HEAP, room + allocator_count)};
  for (const struct mp_listed_extent *block = lists.blocks.next; block < lists.blocks.end; block++)
    lists.block_bytes += block->bytes;
  return lists;
}

// The profiler maps its private memory with MADV_DONTDUMP and MAP_NORESERVE.
bool mp_extents_may_lack_own(const struct mp_extent_lists *lists, const struct mp_ledger_view *view,
                             const struct mp_region *region) {
  return region->is_undumped && region->is_unreserved &&
         MP_ACQUIRE(view->header->own_mappings.version) != lists->own_version;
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

// An extent comes before the list of our own mappings, which also has the linked runtime's heap.
struct mp_piece mp_extents_piece(struct mp_extent_lists *lists, struct mp_range range) {
  struct mp_listed_extent *mapping = advance(&lists->mappings, &range);
  mapping = mapping ?: advance(&lists->own, &range);
  const bool is_block = advance(&lists->blocks, &range);
  return (struct mp_piece){range, mapping, is_block};
}
