// The live blocks of all pools that have one name. A hash table finds a block by pool and address.
// Each pool also has a circular list of its blocks, so clearing it takes time only for those.
//
// Terms:     live-block scan: the pass over unfreed blocks at a dump (recorder/live_block_scan.h).
// Threads:   for use by one thread at a time, except for the live-block scan. A zero-initialised
//            struct is empty.
// Ordering:  a record's `key` is stored last, with release, for that scan. Records are never
//            unmapped.
#pragma once

#include "base/address_hash.h"
#include "base/arena.h"
#include "blocks/store.h"

struct mp_pool_block {
  uint64_t key, size, time;
  uint32_t cpu;
};

struct mp_pool_blocks {
  struct mp_address_hash table;
  struct mp_pool_record *spares, *newest;
  struct mp_arena arena;
};

// `address` is not 0, and not in that pool yet. Returns false when out of memory.
bool mp_pool_blocks_insert(struct mp_pool_blocks *blocks, uint64_t pool, uintptr_t address,
                           struct mp_pool_block block);

// Removes a block, or any block of the pool if `address` is 0. Returns false if there is none.
bool mp_pool_blocks_take(struct mp_pool_blocks *blocks, uint64_t pool, uintptr_t address,
                         struct mp_live_block *block);

void mp_pool_blocks_for_each(const struct mp_pool_blocks *blocks, mp_block_visitor *visit,
                             void *context);
