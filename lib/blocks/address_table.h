// The preload runtime's block store: records for blocks that another allocator made.
//
// An index runs parallel to the address space, as a tree of three levels, so it takes address space
// only where the heap does. It has a slot for each cell of 32 bytes, which belongs to the block
// that starts in the cell and reaches its end; there can be only one. A block of 1 KiB or more has
// the slot of a cell of that size instead, and leaves the others' pages untouched. The few that end
// inside their cell have leaves of their own.
//
// Invariant: only the holder of a block writes its slot, and clears it before the allocator gets
//            the block back. Tree nodes are never unmapped.
// Ordering:  a node is linked with a releasing exchange, and followed with acquire loads. A slot is
//            stored with release, for a scan; a neighbour only compares it.
#pragma once

#include "blocks/shared_records.h"
#include "blocks/wide_table.h"

enum {
  MP_CELL_SIZE = 32,
  MP_LARGE_CELL_SIZE = 1024,
  MP_PLACE_SIZE = 8, // Blocks start at multiples of this.
  MP_PLACES = MP_CELL_SIZE / MP_PLACE_SIZE,
  MP_LEAF_BITS = 22,   // Of the address, covered by one leaf.
  MP_BRANCH_BITS = 34, // The same for one branch.
  MP_LEAF_CELLS = (1 << MP_LEAF_BITS) / MP_CELL_SIZE,
};

// A slot is 0, or a record's number above these bits and the block's place in its cell.
enum { MP_SLOT_EXCUSED = MP_PLACES, MP_SLOT_NUMBER_SHIFT = 3, MP_NUMBER_FOR_WIDE = 1 };

struct mp_table_leaf {
  uint64_t large[(1 << MP_LEAF_BITS) / MP_LARGE_CELL_SIZE]; // A slot, below the offset in the cell.
  uint32_t slots[MP_LEAF_CELLS];
};

struct mp_table_leaves {
  struct mp_table_leaf *main;
  uint32_t (*minor)[MP_LEAF_CELLS]; // By place; the last has none.
};

struct mp_table_cache {
  struct mp_record_cache records;
  struct mp_arena arena;
};

MP_SHARED const struct mp_store mp_address_table;
MP_SHARED struct mp_table_leaves *mp_table_branches[1 << (MP_ADDRESS_BITS - MP_BRANCH_BITS)];

// No two blocks start closer together. It is set at start-up. 0 is always true, and may be stored
// at any time.
MP_SHARED size_t mp_least_spacing;

// Where a block at some address can be. All are NULL if none was ever recorded near it.
struct mp_table_slots {
  uint32_t *usual;
  uint64_t *large;
  const struct mp_table_leaves *leaves;
};

MP_INLINE struct mp_table_slots mp_table_slots_at(uintptr_t address) {
  const struct mp_table_leaves *leaves =
      MP_LIKELY(!(address >> MP_ADDRESS_BITS))
          ? MP_ACQUIRE(mp_table_branches[address >> MP_BRANCH_BITS])
          : NULL;
  const size_t offset = address % (1 << MP_LEAF_BITS);
  struct mp_table_leaf *leaf;
  struct mp_table_slots slots = {NULL, NULL, NULL};
  if (MP_LIKELY(leaves) &&
      MP_LIKELY(
          leaf = MP_ACQUIRE((leaves += address % (1ul << MP_BRANCH_BITS) >> MP_LEAF_BITS)->main))) {
    slots.usual = &leaf->slots[offset / MP_CELL_SIZE];
    slots.large = &leaf->large[offset / MP_LARGE_CELL_SIZE];
    slots.leaves = leaves;
  }
  return slots;
}

MP_INLINE uint32_t mp_place_of(uintptr_t address) { return address / MP_PLACE_SIZE % MP_PLACES; }

MP_INLINE bool mp_slot_is_of(uint32_t slot, uintptr_t address) {
  return slot && slot % MP_PLACES == mp_place_of(address);
}

MP_INLINE bool mp_large_slot_is_of(uint64_t slot, uintptr_t address) {
  return slot >> 32 == address % MP_LARGE_CELL_SIZE + 1;
}

// NULL if there is none.
MP_INLINE uint32_t *mp_minor_slot(struct mp_table_slots slots, uintptr_t address) {
  uint32_t (*minor)[MP_LEAF_CELLS] = MP_ACQUIRE(slots.leaves->minor);
  return minor && mp_place_of(address) < MP_PLACES - 1
             ? &minor[mp_place_of(address)][address % (1 << MP_LEAF_BITS) / MP_CELL_SIZE]
             : NULL;
}

MP_INLINE bool mp_ends_cell(uintptr_t address, size_t size) {
  return address % MP_CELL_SIZE + mp_max(size, MP_LOAD(mp_least_spacing)) >
         MP_CELL_SIZE - MP_PLACE_SIZE;
}

enum mp_insertion { MP_INSERTED, MP_IN_THE_WAY, MP_NO_MEMORY };

// For a block that could not be inserted. Returns the address of one that is in its way, and so has
// been freed unseen. Otherwise it maps what was missing, and returns 0, or 1 when out of memory.
uintptr_t mp_table_make_way(uintptr_t address, size_t size);

MP_INLINE enum mp_insertion mp_table_insert(struct mp_table_cache *cache, uintptr_t address,
                                            const struct mp_live_block *block) {
  const struct mp_table_slots slots = mp_table_slots_at(address);
  if (MP_UNLIKELY(!slots.usual))
    return MP_IN_THE_WAY;
  const uint32_t usual = MP_LOAD(*slots.usual);
  const uint64_t large = MP_LOAD(*slots.large);
  const bool is_large = block->size >= MP_LARGE_CELL_SIZE;
  uint32_t *slot =
      MP_LIKELY(mp_ends_cell(address, block->size)) ? slots.usual : mp_minor_slot(slots, address);
  if (MP_UNLIKELY(mp_slot_is_of(usual, address) || mp_large_slot_is_of(large, address) ||
                  (is_large ? large != 0 : !slot || MP_LOAD(*slot))))
    return MP_IN_THE_WAY;
  uint32_t number;
  if (MP_UNLIKELY(block->size >= MP_RECORD_SIZE_MAX)) {
    struct mp_live_block wide = *block; // A copy, so that the caller's can stay in registers.
    number = mp_wide_table_insert(&cache->arena, address, &wide) ? MP_NUMBER_FOR_WIDE : 0;
  } else {
    number = mp_shared_record_use(&cache->records, block);
  }
  if (MP_UNLIKELY(!number))
    return MP_NO_MEMORY;
  const uint32_t filled = number << MP_SLOT_NUMBER_SHIFT | mp_place_of(address);
  if (MP_UNLIKELY(is_large))
    MP_RELEASE(*slots.large, (address % MP_LARGE_CELL_SIZE + 1) << 32 | filled);
  else
    MP_RELEASE(*slot, filled);
  return MP_INSERTED;
}

// Returns what the slot of the block at `address` had, or 0.
MP_INLINE uint32_t mp_table_clear_slot(uintptr_t address) {
  const struct mp_table_slots slots = mp_table_slots_at(address);
  if (MP_UNLIKELY(!slots.usual))
    return 0;
  const uint32_t usual = MP_LOAD(*slots.usual);
  if (MP_LIKELY(mp_slot_is_of(usual, address)))
    return MP_STORE(*slots.usual, 0), usual;
  const uint64_t large = MP_LOAD(*slots.large);
  if (mp_large_slot_is_of(large, address))
    return MP_STORE(*slots.large, 0), (uint32_t)large;
  uint32_t *slot = mp_minor_slot(slots, address);
  const uint32_t minor = slot ? MP_LOAD(*slot) : 0;
  if (minor)
    MP_STORE(*slot, 0);
  return minor;
}

// Removes the block at `address`. Returns false if there is none.
MP_INLINE bool mp_table_take(struct mp_table_cache *cache, uintptr_t address,
                             struct mp_live_block *block) {
  const uint32_t slot = mp_table_clear_slot(address), number = slot >> MP_SLOT_NUMBER_SHIFT;
  if (MP_UNLIKELY(number <= MP_NUMBER_FOR_WIDE)) {
    struct mp_live_block wide;
    if (!number || !mp_wide_table_take(address, &wide))
      return false;
    // Field by field, so that the caller's can stay in registers.
    *block = (struct mp_live_block){wide.key, wide.size, wide.time, wide.cpu, MP_UNWEIGHTED,
                                    0,        NULL,      {0, 0, 0}, false};
  } else {
    mp_shared_record_take(&cache->records, number, block);
  }
  block->cpu |= slot & MP_SLOT_EXCUSED ? MP_EXCUSED : 0;
  return true;
}
