// The record that a block store keeps for each live block, in an unpacked and a packed form.
//
// Terms:     block store: finds a live block's record by its address (blocks/store.h).
//            live-block scan: the pass over unfreed blocks at a dump (recorder/live_block_scan.h).
//            stack entry: the ledger's record for one call stack (recorder/stack_entries.h).
// Ordering:  a packed record's first word is stored last, with release, and the live-block scan
//            loads it with acquire. Record memory is never unmapped, so that scan needs no lock.
#pragma once

#include "base/compiler.h"

// How many blocks a sampled block represents: in its stack's totals, and in the heap size that
// decides when the peak is. See recorder/sampler.h.
struct mp_weights {
  uint64_t totals, heap_size;
};
#define MP_UNWEIGHTED ((struct mp_weights){1, 1})

// Accesses counted by direction; see split_shadow.h.
struct mp_split {
  uint64_t reads, writes, touched_bytes;
};

struct mp_live_block {
  uint64_t key; // Names its stack entry; see mp_ledger.first_key. At least MP_NO_STACK_ENTRY.
  uint64_t size;
  // The time of the allocation, in milliseconds since start-up.
  uint64_t time;
  uint32_t cpu; // The allocating CPU, plus the flag MP_LEAK_IGNORED.
  struct mp_weights weights;
  uint64_t accesses;
  const uint8_t *buckets; // One counter for each 8 bytes, or NULL without histograms.
  struct mp_split split;  // Set only if reads and writes are counted separately.
  bool is_saturated;      // Whether a bucket overflowed. Set only with `buckets`.
};

// The packed form. A size of MP_RECORD_SIZE_MAX means that the store keeps the true size elsewhere.
struct mp_record {
  uint64_t key_and_size; // Its upper half is zero exactly when the record is free.
  union {
    uint64_t time_and_cpu;
    struct mp_record *next_free;
  };
};

enum {
  MP_RECORD_SIZE_BITS = 24,
  MP_CPU_BITS = 16,
  // The key of a block whose stack could not be recorded. No lower key would mark a record as used.
  MP_NO_STACK_ENTRY = 1 << (32 - MP_RECORD_SIZE_BITS),
  MP_PAUSED_KEY // The key of a block that was allocated while recording was paused.
};
// A flag in `cpu`: the program has declared, through LeakSanitizer's interface, that the block is
// no leak.
enum { MP_LEAK_IGNORED = 1 << (MP_CPU_BITS - 1) };
#define MP_RECORD_SIZE_MAX (((uint64_t)1 << MP_RECORD_SIZE_BITS) - 1)
#define MP_KEY_MAX (UINT64_MAX >> MP_RECORD_SIZE_BITS)

// Packs `block` into the record, which makes it visible to the live-block scan.
MP_INLINE void mp_record_publish(struct mp_record *record, const struct mp_live_block *block) {
  MP_STORE(record->time_and_cpu, block->time << MP_CPU_BITS | (uint16_t)block->cpu);
  MP_RELEASE(record->key_and_size,
             block->key << MP_RECORD_SIZE_BITS | mp_min(block->size, MP_RECORD_SIZE_MAX));
}

static inline void mp_record_ignore_leak(struct mp_record *record) {
  MP_STORE(record->time_and_cpu, record->time_and_cpu | MP_LEAK_IGNORED);
}

// Returns false if the record is free.
MP_INLINE bool mp_record_read(const struct mp_record *record, struct mp_live_block *block) {
  uint64_t key_and_size = MP_ACQUIRE(record->key_and_size);
  uint64_t time_and_cpu = MP_LOAD(record->time_and_cpu);
  block->key = key_and_size >> MP_RECORD_SIZE_BITS;
  block->size = key_and_size & MP_RECORD_SIZE_MAX;
  block->time = time_and_cpu >> MP_CPU_BITS;
  block->cpu = (uint16_t)time_and_cpu;
  block->weights = MP_UNWEIGHTED;
  block->accesses = 0;
  block->buckets = NULL;
  return key_and_size >> 32;
}
