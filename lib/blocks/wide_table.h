// A hash table of full-width records by address, for the few blocks that the address table's packed
// records cannot describe: sampled ones, which have a weight, and very large ones.
//
// Invariant: a filter bit is zero only if its bucket is empty. Chains stay short. Records are never
//            unmapped.
// Ordering:  striped locks guard the buckets. Stripes share the filter's words, so its bits change
//            atomically. It is read without a lock, which is sound because a block is freed only
//            after its allocation has returned. A record's `key` is stored last, with release, for
//            the scan.
#pragma once

#include "base/arena.h"
#include "blocks/store.h"

enum { MP_WIDE_BUCKET_BITS = 18 };
MP_SHARED uint64_t mp_wide_filter[(1 << MP_WIDE_BUCKET_BITS) / 64];

// Neighbouring blocks get neighbouring buckets, so the filter is as warm in the cache as the heap.
MP_INLINE size_t mp_wide_bucket(uintptr_t address) {
  return (address >> 4 ^ address >> (4 + MP_WIDE_BUCKET_BITS)) & ((1 << MP_WIDE_BUCKET_BITS) - 1);
}

MP_INLINE bool mp_wide_table_may_hold(uintptr_t address) {
  size_t bucket = mp_wide_bucket(address);
  return MP_LOAD(mp_wide_filter[bucket / 64]) >> bucket % 64 & 1;
}

// Both return false if they cannot: out of memory, not there, or in a signal handler that
// interrupted the other.
bool mp_wide_table_insert(struct mp_arena *arena, uintptr_t address,
                          const struct mp_live_block *block);
bool mp_wide_table_take(uintptr_t address, struct mp_live_block *block);

// It takes no lock, and time for each block that the table has held at once.
struct mp_live_block *mp_wide_table_around(uintptr_t address);

void mp_wide_table_for_each(mp_block_visitor *visit, void *context);

// Forgets every block if a bucket may have been half changed.
void mp_wide_table_after_fork(void);
