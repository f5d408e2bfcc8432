// The address table's records, which are numbered and reference-counted. Blocks with the same
// stack, size, time and CPU share a record. That saves much memory, because a program with many
// blocks has made them in bursts, from few stacks and in few sizes.
//
// To avoid atomic operations, a thread keeps its latest records open, and counts their users
// privately. An open record's shared count starts at MP_USERS_LIMIT, so frees by other threads
// cannot bring it to zero. Closing the record subtracts the surplus. The thread that removes the
// last user recycles the record.
//
// Invariant: records are never unmapped, and do not change while a block uses them.
// Ordering:  a count falls by an acquire-release addition, and the last user reads it with acquire.
//            A chunk of records is published with release, before any of its numbers is handed out.
#pragma once

#include "blocks/record.h"

enum {
  MP_RECORD_NUMBER_BITS = 29,
  MP_RECORD_CHUNK_BITS = 14, // Numbers below the first chunk are never handed out.
  MP_RECORD_BATCH = 512,     // Threads exchange free records this many at a time.
  MP_OPEN_RECORD_BITS = 7,
  // The count is in the top of `time_and_cpu`. The time still has room for 8 years.
  MP_USERS_SHIFT = 54,
  MP_USERS_LIMIT = (1 << (64 - MP_USERS_SHIFT)) - 1,
};
#define MP_ONE_USER ((uint64_t)1 << MP_USERS_SHIFT)

struct mp_open_record {
  uint64_t key_and_size, time_and_cpu;
  uint32_t number;
  uint32_t users; // Includes the blocks that other threads have since freed.
};

// One thread's free and open records. The first word of a free record is the number of the next
// free one. A zero-initialised struct is ready for use.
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

// Returns false if the record is free.
MP_INLINE bool mp_shared_record_read(uint32_t number, struct mp_live_block *block) {
  const bool is_live = mp_record_read(mp_record_numbered(number), block);
  block->time %= MP_ONE_USER >> MP_CPU_BITS;
  return is_live;
}

MP_INLINE struct mp_open_record *mp_open_record_for(struct mp_record_cache *cache,
                                                    uint64_t key_and_size) {
  return &cache->open[key_and_size * MP_HASH_MULTIPLIER >> (64 - MP_OPEN_RECORD_BITS)];
}

// Closes the record in `place`, and opens one with a single user. Returns its number, or 0 when out
// of memory.
uint32_t mp_record_open(struct mp_record_cache *cache, struct mp_open_record *place,
                        uint64_t key_and_size, uint64_t time_and_cpu);
// Subtracts `users` from the shared count, and recycles the record if none remain.
void mp_record_drop_users(struct mp_record_cache *cache, uint32_t number, uint64_t users);

// Returns the memory of all records to the kernel. No block and no thread's cache may have one.
void mp_shared_records_discard(void);

// Returns the number of a record for a new block, or 0 when out of memory. The block is smaller
// than MP_RECORD_SIZE_MAX.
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

// Reads the record of a block that is being freed, and drops the block's reference to it.
MP_INLINE void mp_shared_record_take(struct mp_record_cache *cache, uint32_t number,
                                     struct mp_live_block *block) {
  mp_shared_record_read(number, block);
  struct mp_open_record *open =
      mp_open_record_for(cache, block->key << MP_RECORD_SIZE_BITS | block->size);
  if (open->number == number)
    open->users--;
  else
    mp_record_drop_users(cache, number, 1);
}
