// The live blocks of the pools of one name: a hash table by pool and address, and a ring for each
// pool, so that clearing one takes time for its own blocks alone.
//
// Ownership: one thread at a time, except for the scan. All zeros is empty.
// Ordering:  a record's `key` is stored last, with release, for the scan. None is ever unmapped.
#pragma once

#include "base/arena.h"
#include "blocks/store.h"

struct mp_pool_block {
  uint64_t key, size, time;
  uint32_t cpu;
};

struct mp_pool_blocks {
  struct mp_pool_record **chains, *spares, *newest;
  size_t chain_count, count;
  struct mp_arena arena;
};

// `address` is not 0, and not in that pool yet. Returns false when out of memory.
bool mp_pool_blocks_insert(struct mp_pool_blocks *blocks, uint64_t pool, uintptr_t address,
                           struct mp_pool_block block);

// Address 0 stands for any. Returns false if there is none.
bool mp_pool_blocks_take(struct mp_pool_blocks *blocks, uint64_t pool, uintptr_t address,
                         struct mp_live_block *block);

void mp_pool_blocks_for_each(const struct mp_pool_blocks *blocks, mp_block_visitor *visit,
                             void *context);
