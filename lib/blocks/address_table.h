// The preload runtime's block store: maps the address of each live block to its record.
//
// The index is a three-level radix tree (root, branch, leaf), so it takes address space only where
// the heap does. A leaf divides its addresses into cells, and a block uses one of three kinds of
// slot:
// - Usual: one slot per 32-byte cell, for the block that starts in the cell and reaches its last 8
//   bytes. There can be only one such block.
// - Large: one slot per 1 KiB cell, for a block of 1 KiB or more. The pages of usual slots then
//   stay untouched.
// - Minor: for the rare block that ends earlier in its 32-byte cell. These slots are mapped on
//   demand.
//
// A slot holds the number of a record in shared_records.h, or refers to wide_table.h.
//
// Terms:     preload runtime: the one that LD_PRELOAD loads.
//            block store: finds a live block's record by its address (blocks/store.h).
//            live-block scan: the pass over unfreed blocks at a dump (recorder/live_block_scan.h).
// Invariant: only the thread that allocates or frees a block fills or clears its slot. The slot is
//            cleared before the allocator gets the block back. Tree nodes are never unmapped.
// Ordering:  a node is published with a release exchange, and followed with acquire loads. A slot
//            is stored with release, for the live-block scan. Operations on neighbouring blocks
//            only compare the slot's value, so they need no ordering.
#pragma once

#include "blocks/shared_records.h"
#include "blocks/wide_table.h"

enum {
  MP_CELL_SIZE = 32,
  MP_LARGE_CELL_SIZE = 1024,
  MP_PLACE_SIZE = 8, // Blocks start at multiples of this. Such an offset in a cell is a place.
  MP_PLACES = MP_CELL_SIZE / MP_PLACE_SIZE,
  MP_LEAF_BITS = 22,   // A leaf covers 2^22 bytes of address space.
  MP_PART_BITS = 16,   // A leaf has 64 parts, each of which covers 2^16 bytes.
  MP_BRANCH_BITS = 34, // A branch covers 2^34 bytes.
  MP_LEAF_CELLS = (1 << MP_LEAF_BITS) / MP_CELL_SIZE,
};

// An empty slot is 0. Otherwise it holds, from the lowest bit: the block's place (2 bits),
// MP_SLOT_LEAK_IGNORED, and the record's number. Number MP_NUMBER_FOR_WIDE means the wide table.
enum { MP_SLOT_LEAK_IGNORED = MP_PLACES, MP_SLOT_NUMBER_SHIFT = 3, MP_NUMBER_FOR_WIDE = 1 };

struct mp_table_leaf {
  // The low half is a slot. The high half is the block's offset in its large cell, plus 1.
  uint64_t large[(1 << MP_LEAF_BITS) / MP_LARGE_CELL_SIZE];
  uint32_t slots[MP_LEAF_CELLS];
};

struct mp_table_leaves {
  struct mp_table_leaf *main;
  uint32_t (*minor)[MP_LEAF_CELLS]; // By place. A block in the last place is never minor.
  // A bit for each part in which this process has inserted a block. The slow path sets it, after
  // `main`. A forked child starts with 0. So a scan reads only where blocks of its own may be.
  uint64_t own_parts;
} __attribute__((aligned(32)));

// The table's state for one thread.
struct mp_table_cache {
  struct mp_record_cache records;
  struct mp_arena arena;
};

MP_SHARED const struct mp_store mp_address_table;
MP_SHARED struct mp_table_leaves *mp_table_branches[1 << (MP_ADDRESS_BITS - MP_BRANCH_BITS)];

// The least distance between the starts of two blocks, which lets small blocks avoid minor slots.
// It is set at start-up. 0 is always correct, and may be stored at any time.
MP_SHARED size_t mp_least_spacing;

// The slots that a block at some address could use. All are NULL if the leaf is not mapped.
struct mp_table_slots {
  uint32_t *usual;
  uint64_t *large;
  const struct mp_table_leaves *leaves;
};

// With `is_for_insert`, only the `own_parts` of a leaf count as mapped.
MP_INLINE struct mp_table_slots mp_table_find_slots(uintptr_t address, bool is_for_insert) {
  const struct mp_table_leaves *leaves =
      MP_LIKELY(!(address >> MP_ADDRESS_BITS))
          ? MP_ACQUIRE(mp_table_branches[address >> MP_BRANCH_BITS])
          : NULL;
  const size_t offset = address % (1 << MP_LEAF_BITS);
  struct mp_table_slots slots = {NULL, NULL, NULL};
  if (MP_UNLIKELY(!leaves))
    return slots;
  leaves += address % (1ul << MP_BRANCH_BITS) >> MP_LEAF_BITS;
  if (is_for_insert &&
      MP_UNLIKELY(!(MP_ACQUIRE(leaves->own_parts) >> (address >> MP_PART_BITS) % 64 & 1)))
    return slots;
  struct mp_table_leaf *leaf = MP_ACQUIRE(leaves->main);
  if (is_for_insert && !leaf)
    __builtin_unreachable();
  if (MP_LIKELY(leaf)) {
    slots.usual = &leaf->slots[offset / MP_CELL_SIZE];
    slots.large = &leaf->large[offset / MP_LARGE_CELL_SIZE];
    slots.leaves = leaves;
  }
  return slots;
}

MP_INLINE struct mp_table_slots mp_table_slots_at(uintptr_t address) {
  return mp_table_find_slots(address, false);
}

MP_INLINE uint32_t mp_place_of(uintptr_t address) { return address / MP_PLACE_SIZE % MP_PLACES; }

// Whether the slot is filled for a block that starts at `address`.
MP_INLINE bool mp_slot_is_of(uint32_t slot, uintptr_t address) {
  return slot && slot % MP_PLACES == mp_place_of(address);
}

MP_INLINE bool mp_large_slot_is_of(uint64_t slot, uintptr_t address) {
  return slot >> 32 == address % MP_LARGE_CELL_SIZE + 1;
}

// Returns NULL if the minor slots are not mapped, or the address has none.
MP_INLINE uint32_t *mp_minor_slot(struct mp_table_slots slots, uintptr_t address) {
  uint32_t (*minor)[MP_LEAF_CELLS] = MP_ACQUIRE(slots.leaves->minor);
  return minor && mp_place_of(address) < MP_PLACES - 1
             ? &minor[mp_place_of(address)][address % (1 << MP_LEAF_BITS) / MP_CELL_SIZE]
             : NULL;
}

// Whether no other block can start later in this block's cell, so that it may use the usual slot.
MP_INLINE bool mp_ends_cell(uintptr_t address, size_t size) {
  return address % MP_CELL_SIZE + mp_max(size, MP_LOAD(mp_least_spacing)) >
         MP_CELL_SIZE - MP_PLACE_SIZE;
}

enum mp_insertion { MP_INSERTED, MP_SLOT_UNAVAILABLE, MP_NO_MEMORY };

// Call after mp_table_insert() gave MP_SLOT_UNAVAILABLE. Maps any missing nodes, and returns:
// - the address of a stale block that occupies the slot, because we missed its free;
// - 0 if the slot is now available;
// - 1 when out of memory.
uintptr_t mp_table_prepare_insert(uintptr_t address, size_t size);

// Empties the table, and returns its pages to the kernel. It first visits each block that is not in
// the wide table. No other thread may use the table meanwhile. Every later mp_table_insert() begins
// with MP_SLOT_UNAVAILABLE.
void mp_table_drain(mp_placed_visitor *visit, void *context);

// Stores the record of a new block.
MP_INLINE enum mp_insertion mp_table_insert(struct mp_table_cache *cache, uintptr_t address,
                                            const struct mp_live_block *block) {
  const struct mp_table_slots slots = mp_table_find_slots(address, true);
  if (MP_UNLIKELY(!slots.usual))
    return MP_SLOT_UNAVAILABLE;
  const uint32_t usual = MP_LOAD(*slots.usual);
  const uint64_t large = MP_LOAD(*slots.large);
  const bool is_large = block->size >= MP_LARGE_CELL_SIZE;
  uint32_t *slot =
      MP_LIKELY(mp_ends_cell(address, block->size)) ? slots.usual : mp_minor_slot(slots, address);
  if (MP_UNLIKELY(mp_slot_is_of(usual, address) || mp_large_slot_is_of(large, address) ||
                  (is_large ? large != 0 : !slot || MP_LOAD(*slot))))
    return MP_SLOT_UNAVAILABLE;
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

// Clears the slot of the block at `address`. Returns the slot's old value, or 0 if there is none.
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
  block->cpu |= slot & MP_SLOT_LEAK_IGNORED ? MP_LEAK_IGNORED : 0;
  return true;
}
