// The preload runtime's block store: records for blocks that another allocator made.
//
// An index runs parallel to the address space, with a 32-bit record number for each 16 bytes. It
// is a tree of three levels, so it takes address space only where the heap does. Blocks at odd
// multiples of 8, which some allocators hand out, have leaves of their own.
//
// Invariant: a slot belongs to whoever holds the block at its address, so it needs no lock or
//            atomic: it is cleared before the allocator gets the block back. Tree nodes and
//            records are never unmapped.
// Ordering:  a node is linked with a releasing exchange, and followed with acquire loads.
#pragma once

#include "blocks/wide_table.h"

enum {
  MP_SLOT_BITS = 4,
  MP_LEAF_BITS = 22,   // Of the address, covered by one leaf.
  MP_BRANCH_BITS = 34, // The same for one branch.
  MP_RECORD_CHUNK_BITS = 14,
  // Record numbers below the first chunk are never handed out.
  MP_SLOT_EMPTY = 0,
  MP_SLOT_WIDE = 1,
  MP_RECORD_BATCH = 512,
};

// A free record's first word is the number of the next free one.
struct mp_table_cache {
  uint32_t free;
  uint32_t free_count;
  uint32_t spare_batch;
  uint32_t next_unused;
  struct mp_arena arena;
};

MP_SHARED const struct mp_store mp_address_table;
MP_SHARED uint32_t **mp_table_branches[1 << (MP_ADDRESS_BITS - MP_BRANCH_BITS)];
MP_SHARED struct mp_record *mp_record_chunks[1 << (32 - MP_RECORD_CHUNK_BITS)];

MP_INLINE struct mp_record *mp_table_record(uint32_t number) {
  return mp_record_chunks[number >> MP_RECORD_CHUNK_BITS] + number % (1 << MP_RECORD_CHUNK_BITS);
}

MP_INLINE size_t mp_table_leaf_number(uintptr_t address) {
  return (address >> MP_LEAF_BITS) % (1 << (MP_BRANCH_BITS - MP_LEAF_BITS)) * 2 +
         (address >> (MP_SLOT_BITS - 1) & 1);
}

// NULL if no block was ever recorded near `address`.
MP_INLINE uint32_t *mp_table_slot(uintptr_t address) {
  if (MP_UNLIKELY(address >> MP_ADDRESS_BITS))
    return NULL;
  uint32_t **branch = MP_ACQUIRE(mp_table_branches[address >> MP_BRANCH_BITS]);
  uint32_t *leaf = MP_LIKELY(branch) ? MP_ACQUIRE(branch[mp_table_leaf_number(address)]) : NULL;
  return MP_LIKELY(leaf) ? leaf + (address % (1 << MP_LEAF_BITS) >> MP_SLOT_BITS) : NULL;
}

// These two return NULL or false when out of memory.
uint32_t *mp_table_make_slot(uintptr_t address);
bool mp_table_refill(struct mp_table_cache *cache);

// `slot` is that of `address`, and empty.
MP_INLINE bool mp_table_insert(struct mp_table_cache *cache, uint32_t *slot, uintptr_t address,
                               const struct mp_live_block *block) {
  if (MP_UNLIKELY(block->size >= MP_RECORD_SIZE_MAX)) {
    struct mp_live_block wide = *block; // A copy, so that the caller's can stay in registers.
    *slot = mp_wide_table_insert(&cache->arena, address, &wide) ? MP_SLOT_WIDE : MP_SLOT_EMPTY;
    return *slot;
  }
  if (MP_UNLIKELY(!cache->free_count) && !mp_table_refill(cache))
    return false;
  struct mp_record *record = mp_table_record(cache->free);
  *slot = cache->free;
  cache->free = (uint32_t)record->key_and_size;
  if (--cache->free_count)
    __builtin_prefetch(mp_table_record(cache->free), 1);
  mp_record_publish(record, block);
  return true;
}

void mp_table_set_batch_aside(struct mp_table_cache *cache);

// Removes the block that `slot` stands for. Returns false if there is none.
MP_INLINE bool mp_table_take(struct mp_table_cache *cache, uint32_t *slot, uintptr_t address,
                             struct mp_live_block *block) {
  uint32_t number = *slot;
  *slot = MP_SLOT_EMPTY;
  if (MP_UNLIKELY(number <= MP_SLOT_WIDE)) {
    struct mp_live_block wide;
    if (number == MP_SLOT_EMPTY || !mp_wide_table_take(address, &wide))
      return false;
    *block = wide;
    return true;
  }
  if (MP_UNLIKELY(cache->free_count == MP_RECORD_BATCH))
    mp_table_set_batch_aside(cache);
  struct mp_record *record = mp_table_record(number);
  mp_record_read(record, block);
  MP_STORE(record->key_and_size, cache->free);
  cache->free = number;
  cache->free_count++;
  return true;
}
