// A sorted copy of the extents (address ranges with a known use) that a process has recorded in its
// ledger (ledger/layout.h). An RSS sample (rss_sample.h) uses the copy to cut each memory region
// into pieces that have a single owner.
//
// Invariant: even if the ledger is corrupt, each list is in rising order and without overlap. All
//            but the probes are whole pages.
// Context:   calls no libc function; runs in signal handlers and in the tool.
#pragma once

#include "ledger/layout.h"
#include "resident/memory_map.h"

struct mp_listed_extent {
  uintptr_t start, end; // `start` comes first, for mp_sort_by_address().
  uint32_t part;        // A memprof_resident_part: the category that its pages count in.
  mp_ref mapper;
  uint64_t bytes; // The RSS sample fills in this field and `name`.
  uint32_t name;
  uint32_t probe_weight;
};

struct mp_extent_cursor {
  struct mp_listed_extent *next, *end;
};

struct mp_extent_lists {
  struct mp_extent_cursor mappings, blocks, probes;
  struct mp_extent_cursor own; // The profiler's mappings.
  uint64_t block_bytes;        // The requested size of the large blocks.
  uint32_t own_version;
};

// Copies the extents and the profiler's own mappings into `room`, an array of `capacity` elements.
// The ledger's `extent_count` is enough.
struct mp_extent_lists mp_extents_copy(const struct mp_ledger_view *view,
                                       struct mp_listed_extent *room, size_t capacity);

// Makes the lists for a process without a ledger. `room` has an element for each range.
struct mp_extent_lists mp_extents_from_ranges(const struct mp_range *allocator,
                                              size_t allocator_count, const struct mp_range *blocks,
                                              size_t block_count, struct mp_listed_extent *room);

struct mp_piece {
  struct mp_range range;
  // May be NULL. In the profiler's own mappings, its part is MEMPROF_IN_PROFILER.
  struct mp_listed_extent *mapping;
  bool is_block;
};

// Returns the longest piece at the start of `range` that crosses no extent's edge. Successive calls
// must ask for rising addresses.
struct mp_piece mp_extents_piece(struct mp_extent_lists *lists, struct mp_range range);

// For a process that is running: whether `region` may be a mapping that the profiler has made or
// removed while the memory map was read, and that the copy therefore lacks.
bool mp_extents_may_lack_own(const struct mp_extent_lists *lists, const struct mp_ledger_view *view,
                             const struct mp_region *region);

#define MP_FOR_EACH_PIECE(piece, lists, whole)                                                     \
  for (struct mp_piece piece = {{(whole).start, 0}, NULL, false};                                  \
       mp_range_end((piece).range) < mp_range_end(whole) &&                                        \
       ((piece) = mp_extents_piece(                                                                \
            lists, (struct mp_range){mp_range_end((piece).range),                                  \
                                     mp_range_end(whole) - mp_range_end((piece).range)}),          \
       true);)
