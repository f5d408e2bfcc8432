// Finds the tally that this thread may write for a row.
//
// The thread state that made a row writes the row's own tally. Any other is a guest, with a tally
// of its own from a bounded set. When that is needed for another row, it departs: it is added to
// the row's sum of departed guests. So memory grows with stacks plus threads.
//
// Invariant: at every store of a departure, a reader finds the guest's figures exactly once.
// Ordering:  the store of `departed` releases the new sum, and the raise of `version` what follows.
// Ownership: one thread at a time. It never waits for another.
#pragma once

#include "recorder/stack_entries.h"

enum { MP_SHORTCUT_BITS = 8, MP_SHARD_ASSOCIATIVITY = 4, MP_SHARD_CAPACITY = 2048 };

struct mp_shortcut {
  uint64_t key;
  struct mp_tally *tally;
};

struct mp_shards {
  // These spare a guest from reading the row, which its owner keeps writing.
  struct mp_shortcut shortcuts[1 << MP_SHORTCUT_BITS];
  uint32_t set_mask;
  uint32_t departures;
  mp_ref spare;
  struct mp_seat {
    mp_ref entry, shard;
  } seats[MP_SHARD_CAPACITY];
};

// `rank` counts the thread states before this one; the first few get more seats.
void mp_shards_reset(struct mp_shards *shards, size_t rank);

MP_INLINE struct mp_shortcut *mp_shortcut_for(struct mp_shards *shards, uint64_t key) {
  return &shards->shortcuts[key * MP_HASH_MULTIPLIER >> (64 - MP_SHORTCUT_BITS)];
}

struct mp_tally *mp_tally_for_slow(struct mp_shards *shards, struct mp_entry_maker *maker,
                                   uint64_t key);

// NULL if the block is from before a fork or has no row, and when out of memory.
MP_INLINE struct mp_tally *mp_tally_for(struct mp_shards *shards, struct mp_entry_maker *maker,
                                        uint64_t key) {
  const struct mp_shortcut *shortcut = mp_shortcut_for(shards, key);
  return MP_LIKELY(shortcut->key == key) ? shortcut->tally : mp_tally_for_slow(shards, maker, key);
}
