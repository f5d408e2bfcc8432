// A sorted copy of a ledger's extents, and the pieces into which they cut a range.
//
// Invariant: whatever the ledger holds, each list is of whole pages, rising and with no overlap.
// Context:   freestanding; runs in signal handlers and in the tool.
#pragma once

#include "ledger/layout.h"

struct mp_listed_extent {
  uintptr_t start, end;
  uint32_t part;
  mp_ref mapper;
  uint64_t bytes; // For the picture to fill in, like the next.
  uint32_t name;
};

struct mp_extent_cursor {
  struct mp_listed_extent *next, *end;
};

struct mp_extent_lists {
  struct mp_extent_cursor mappings, blocks;
  uint64_t block_bytes; // What the blocks asked for.
};

// `room` has `capacity` places.
struct mp_extent_lists mp_extents_copy(const struct mp_ledger_view *view,
                                       struct mp_listed_extent *room, size_t capacity);

struct mp_piece {
  struct mp_range range;
  struct mp_listed_extent *mapping; // May be NULL.
  bool is_block;
};

// The longest piece at the start of `range`. Each call must ask for a later range than the last.
struct mp_piece mp_extents_piece(struct mp_extent_lists *lists, struct mp_range range);

#define MP_FOR_EACH_PIECE(piece, lists, whole)                                                     \
  for (struct mp_piece piece = {{(whole).start, 0}, NULL, false};                                  \
       mp_range_end((piece).range) < mp_range_end(whole) &&                                        \
       ((piece) = mp_extents_piece(                                                                \
            lists, (struct mp_range){mp_range_end((piece).range),                                  \
                                     mp_range_end(whole) - mp_range_end((piece).range)}),          \
       true);)
