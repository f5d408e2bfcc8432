// What the recorder needs from a block store. Each runtime links exactly one: the slab heap or the
// address table. Allocation and release are not here; each store's own header has them inline.
//
// Ordering: a record's first word is stored last, with release, and a scan loads it with acquire.
//           Record memory is never unmapped, so a scan needs no lock.
#pragma once

#include "blocks/size_classes.h"

// The recorder's totals for one stack on one thread. A store only keeps the pointer.
struct mp_site;
enum { MP_SITE_ALIGNMENT_BITS = 5 };

struct mp_live_block {
  struct mp_site *site;
  uint64_t size;
  uint64_t time;
  uint32_t cpu;
  uint64_t weight; // How many blocks this one stands for.
  uint64_t accesses;
  const uint8_t *buckets; // One counter for each 8 bytes, or NULL without histograms.
};

// The packed form. Sizes that do not fit are kept elsewhere by the store.
struct mp_record {
  uint64_t site_and_size; // Its upper half is zero exactly when the record is free.
  union {
    uint64_t time_and_cpu;
    struct mp_record *next_free;
  };
};

enum { MP_RECORD_SIZE_BITS = 64 - MP_ADDRESS_BITS + MP_SITE_ALIGNMENT_BITS, MP_CPU_BITS = 16 };
#define MP_RECORD_SIZE_MAX (((uint64_t)1 << MP_RECORD_SIZE_BITS) - 1)

MP_INLINE void mp_record_publish(struct mp_record *record, const struct mp_live_block *block) {
  record->time_and_cpu = block->time << MP_CPU_BITS | (uint16_t)block->cpu;
  MP_RELEASE(record->site_and_size,
             (uintptr_t)block->site << (MP_RECORD_SIZE_BITS - MP_SITE_ALIGNMENT_BITS) |
                 mp_min(block->size, MP_RECORD_SIZE_MAX));
}

// Returns false if the record is free.
MP_INLINE bool mp_record_read(const struct mp_record *record, struct mp_live_block *block) {
  uint64_t site_and_size = MP_ACQUIRE(record->site_and_size);
  uint64_t time_and_cpu = MP_LOAD(record->time_and_cpu);
  block->site = (struct mp_site *)(site_and_size >> MP_RECORD_SIZE_BITS << MP_SITE_ALIGNMENT_BITS);
  block->size = site_and_size & MP_RECORD_SIZE_MAX;
  block->time = time_and_cpu >> MP_CPU_BITS;
  block->cpu = (uint16_t)time_and_cpu;
  block->weight = 1;
  block->accesses = 0;
  block->buckets = NULL;
  return site_and_size >> 32;
}

struct mp_store_settings {
  bool histograms;
  bool shadow_in_core_dumps;
  bool shadow_huge_pages;
};

extern const bool mp_store_counts_accesses;

// Lets instrumented code run. Calling it again replaces what the first call mapped.
// These two return false, having said why, if the program cannot go on.
bool mp_store_prepare(void);
bool mp_store_start(const struct mp_store_settings *settings);

// In the child, where other threads may have vanished in the middle of anything.
void mp_store_after_fork(void);

typedef void mp_block_visitor(void *context, const struct mp_live_block *block);
void mp_store_for_each_live(mp_block_visitor *visit, void *context);

// Room for the store's own state in each thread. It starts as zeros and passes between threads.
struct mp_store_cache {
  char room[3328] __attribute__((aligned(MP_CACHE_LINE)));
};

// Claims a parked cache. Fails while another thread is tidying it.
bool mp_store_cache_resume(struct mp_store_cache *cache);
// `for_long` says that its thread has ended.
void mp_store_cache_park(struct mp_store_cache *cache, bool for_long);
// Called about once a millisecond while the thread is active.
void mp_store_cache_tidy(struct mp_store_cache *cache);

// Figures for statistics. They are zero where the allocator is not ours.
struct mp_store_usage {
  size_t held, given_back; // Bytes.
  size_t maps, unmaps;
  uint64_t allocations[MP_SIZE_CLASSES];
  uint64_t large_allocations;
};

void mp_store_measure(struct mp_store_usage *usage);
void mp_store_cache_add_usage(struct mp_store_cache *cache, struct mp_store_usage *usage);
