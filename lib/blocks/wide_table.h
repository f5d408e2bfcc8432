// A hash table of unpacked records by address, for the few blocks that the address table's packed
// records cannot describe: sampled blocks, which have a weight, and very large ones.
//
// When sampling, most freed blocks are not in the table. A bitmap, like a Bloom filter with one
// hash function, lets free() learn that from a single bit. The addresses that share a bit form a
// bucket.
//
// Terms:     live-block scan: the pass over unfreed blocks at a dump (recorder/live_block_scan.h).
// Invariant: a filter bit is zero only if its bucket is empty. Records are never unmapped.
// Ordering:  the table is split into stripes, each with a lock. Stripes share the filter's words,
//            so its bits change atomically. The filter is read without a lock, which is sound
//            because a block is freed only after its allocation has returned. A record's `key` is
//            stored last, with release, for the live-block scan.
#pragma once

#include "base/address_hash.h"
#include "base/arena.h"
#include "base/lock_free_stack.h"
#include "blocks/store.h"

struct mp_wide_record {
  struct mp_lock_free_link spare_link;
  struct mp_address_node node;
  struct mp_wide_record *older; // In the list of all records ever made.
  struct mp_live_block block;
};
MP_SHARED struct mp_wide_record *mp_newest_wide_record;

enum { MP_WIDE_BUCKET_BITS = 18 };
MP_SHARED uint64_t mp_wide_filter[(1 << MP_WIDE_BUCKET_BITS) / 64];

// Neighbouring blocks get neighbouring buckets, so the filter is as warm in the cache as the heap.
MP_INLINE size_t mp_wide_bucket(uintptr_t address) {
  return (address >> 4 ^ address >> (4 + MP_WIDE_BUCKET_BITS)) & ((1 << MP_WIDE_BUCKET_BITS) - 1);
}

// False means that no block in the table starts at `address`.
MP_INLINE bool mp_wide_table_may_hold(uintptr_t address) {
  size_t bucket = mp_wide_bucket(address);
  return MP_LOAD(mp_wide_filter[bucket / 64]) >> bucket % 64 & 1;
}

// Returns false when out of memory, or in a signal handler that interrupted a change to the table.
bool mp_wide_table_insert(struct mp_arena *arena, uintptr_t address,
                          const struct mp_live_block *block);
// Removes a block. Returns false if it is absent, or if the caller is a signal handler that
// interrupted a change to the table.
bool mp_wide_table_take(uintptr_t address, struct mp_live_block *block);

// The block that contains `address`, or NULL. This is a linear search of all records, with no lock.
struct mp_live_block *mp_wide_table_around(uintptr_t address);

void mp_wide_table_for_each(mp_block_visitor *visit, void *context);

// In a forked child, forgets every block if the fork interrupted a change to the table.
void mp_wide_table_after_fork(void);
