// The address table's records, by number. Blocks that are alike in all that a record says share
// one: a program that holds many blocks has made them in bursts, from few stacks and in few sizes.
//
// A thread keeps its latest records open, and counts their users by itself. An open record's own
// count starts at the limit, so that releases elsewhere cannot bring it to zero, and closing takes
// the surplus off. Whoever takes the last user away has the record.
//
// Invariant: records are never unmapped, and do not change while a block uses them.
// Ordering:  a count falls by an exchange that releases and acquires; the last user acquires it.
//            A chunk is stored with release, and whoever has a number has it from its maker.
#pragma once

#include "blocks/record.h"

enum {
  MP_RECORD_NUMBER_BITS = 29,
  MP_RECORD_CHUNK_BITS = 14, // Numbers below the first chunk are never handed out.
  MP_RECORD_BATCH = 512,
  MP_OPEN_RECORD_BITS = 7,
  MP_USERS_SHIFT = 54, // In `time_and_cpu`, which leaves the time eight years.
  MP_USERS_LIMIT = (1 << (64 - MP_USERS_SHIFT)) - 1,
};
#define MP_ONE_USER ((uint64_t)1 << MP_USERS_SHIFT)

struct mp_open_record {
  uint64_t key_and_size, time_and_cpu;
  uint32_t number;
  uint32_t users; // Those that other threads have released are still in here.
};

// A free record's first word is the number of the next free one. All zeros is ready.
struct mp_record_cache {
  uint32_t free;
  uint32_t free_count;
  uint32_t spare_batch;
  uint32_t next_unused;
  struct mp_open_record open[1 << MP_OPEN_RECORD_BITS];
};

MP_SHARED struct mp_record *mp_record_chunks[1 << (MP_RECORD_NUMBER_BITS - MP_RECORD_CHUNK_BITS)];

MP_INLINE struct mp_record *mp_record_numbered(uint32_t number) {
  return mp_record_chunks[number >> MP_RECORD_CHUNK_BITS] + number % (1 << MP_RECORD_CHUNK_BITS);
}

// Returns false if it is free.
MP_INLINE bool mp_shared_record_read(uint32_t number, struct mp_live_block *block) {
  const bool is_live = mp_record_read(mp_record_numbered(number), block);
  block->time %= MP_ONE_USER >> MP_CPU_BITS;
  return is_live;
}

MP_INLINE struct mp_open_record *mp_open_record_for(struct mp_record_cache *cache,
                                                    uint64_t key_and_size) {
  return &cache->open[key_and_size * MP_HASH_MULTIPLIER >> (64 - MP_OPEN_RECORD_BITS)];
}

uint32_t mp_record_open(struct mp_record_cache *cache, struct mp_open_record *place,
                        uint64_t key_and_size, uint64_t time_and_cpu);
void mp_record_leave(struct mp_record_cache *cache, uint32_t number, uint64_t users);

// `block` is smaller than MP_RECORD_SIZE_MAX. Returns 0 when out of memory.
MP_INLINE uint32_t mp_shared_record_use(struct mp_record_cache *cache,
                                        const struct mp_live_block *block) {
  const uint64_t key_and_size = block->key << MP_RECORD_SIZE_BITS | block->size,
                 time_and_cpu = block->time << MP_CPU_BITS | (uint16_t)block->cpu;
  struct mp_open_record *open = mp_open_record_for(cache, key_and_size);
  if ((open->key_and_size ^ key_and_size) | (open->time_and_cpu ^ time_and_cpu) ||
      open->users == MP_USERS_LIMIT - 1)
    return mp_record_open(cache, open, key_and_size, time_and_cpu);
  open->users++;
  return open->number;
}

// Reads it, for a block that uses it no more.
MP_INLINE void mp_shared_record_take(struct mp_record_cache *cache, uint32_t number,
                                     struct mp_live_block *block) {
  mp_shared_record_read(number, block);
  struct mp_open_record *open =
      mp_open_record_for(cache, block->key << MP_RECORD_SIZE_BITS | block->size);
  if (open->number == number)
    open->users--;
  else
    mp_record_leave(cache, number, 1);
}
