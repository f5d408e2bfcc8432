// Finds the tally (the totals for one stack) that this thread may write without synchronising.
//
// The thread state that made a stack entry writes the entry's own tally. Every other state writes a
// shard: a private tally on the entry's list. A state has a bounded, set-associative cache of
// shards. When it needs a shard for another entry, it evicts one, by adding it to the entry's
// `departed` sum. So memory grows as stacks plus threads, and not as their product.
//
// Terms:     thread state: one thread's private data for recording (recorder/thread.h).
//            stack entry: the ledger's record for one call stack (recorder/stack_entries.h).
// Invariant: after every store of an eviction, a reader finds the shard's figures exactly once.
// Ordering:  the store of `departed` releases the new sum. Raising `version` makes readers retry,
//            as in a seqlock.
// Threads:   for use by one thread at a time. It never waits for another.
#pragma once

#include "recorder/stack_entries.h"

enum { MP_SHORTCUT_BITS = 8, MP_SHARD_ASSOCIATIVITY = 4, MP_SHARD_CAPACITY = 2048 };

struct mp_shortcut {
  uint64_t key;
  struct mp_tally *tally;
};

struct mp_shards {
  // A direct-mapped cache by key. It avoids reading the stack entry, which its owner keeps writing.
  struct mp_shortcut shortcuts[1 << MP_SHORTCUT_BITS];
  uint32_t set_mask;
  uint32_t evictions;
  // An unused shard, for the sum at the next eviction.
  mp_ref spare;
  struct mp_shard_slot {
    mp_ref entry, shard;
  } slots[MP_SHARD_CAPACITY];
};

// `rank` is the number of thread states made before this one. The first few get a larger cache.
void mp_shards_reset(struct mp_shards *shards, size_t rank);

MP_INLINE struct mp_shortcut *mp_shortcut_for(struct mp_shards *shards, uint64_t key) {
  return &shards->shortcuts[key * MP_HASH_MULTIPLIER >> (64 - MP_SHORTCUT_BITS)];
}

// The slow path of mp_tally_for().
struct mp_tally *mp_tally_for_slow(struct mp_shards *shards, struct mp_entry_maker *maker,
                                   uint64_t key);

// Returns NULL if the block is from before a fork or has no stack entry, and when out of memory.
MP_INLINE struct mp_tally *mp_tally_for(struct mp_shards *shards, struct mp_entry_maker *maker,
                                        uint64_t key) {
  const struct mp_shortcut *shortcut = mp_shortcut_for(shards, key);
  return MP_LIKELY(shortcut->key == key) ? shortcut->tally : mp_tally_for_slow(shards, maker, key);
}
