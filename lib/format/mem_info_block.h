// MemInfoBlock arithmetic: the totals of all blocks from one call stack.
//
// Invariant: every field is 64 bits wide here and is narrowed, saturating, only when written.
// Context:   freestanding; runs inside free() and in the tool.
#pragma once

#include <memprof/raw_format.h>
#include <stddef.h>
#include <stdint.h>

struct mp_mib {
#define MP_FIELD(name, bytes, since, rule) uint64_t name;
  MEMPROF_MEM_INFO_BLOCK_FIELDS(MP_FIELD)
#undef MP_FIELD
};

// One block from allocation to release. Times are in milliseconds.
struct mp_block_life {
  uint64_t size; // At least 1.
  uint64_t accesses;
  uint64_t alloc_time;
  uint64_t dealloc_time; // Not before `alloc_time`.
  uint32_t alloc_cpu;
  uint32_t dealloc_cpu;
};

// Makes `mib` the totals of no blocks.
void mp_mib_clear(struct mp_mib *mib);

// Adds the totals of other blocks. "Last block" fields come from the side that was freed later.
void mp_mib_merge(struct mp_mib *mib, const struct mp_mib *other);

// Gives totals that were taken without access counts their fixed lifetime density.
void mp_mib_mark_uncounted(struct mp_mib *mib);

// The bytes of a MemInfoBlock in a file, without its buckets.
size_t mp_mib_file_size(unsigned version);

uint16_t mp_bucket_encode(uint64_t count);
uint64_t mp_bucket_decode(uint16_t encoded);

// A new extreme is rare, so a branch costs less than storing both bounds every time.
static inline void mp_mib_widen(uint64_t *least, uint64_t *most, uint64_t value) {
  if (__builtin_expect(value < *least, 0))
    *least = value;
  if (__builtin_expect(value > *most, 0))
    *most = value;
}

// Adds a block that stands for `weight` like it.
__attribute__((always_inline)) static inline void
mp_mib_add(struct mp_mib *mib, const struct mp_block_life *block, uint64_t weight) {
  uint64_t lifetime = block->dealloc_time - block->alloc_time;
  uint64_t density = block->accesses * 100 / block->size;
  uint64_t lifetime_density = density * 1000;
  if (lifetime > 1)
    lifetime_density /= lifetime;

  mib->total_access_count += block->accesses * weight;
  mp_mib_widen(&mib->min_access_count, &mib->max_access_count, block->accesses);
  mib->total_size += block->size * weight;
  mp_mib_widen(&mib->min_size, &mib->max_size, block->size);
  mib->total_lifetime += lifetime * weight;
  mp_mib_widen(&mib->min_lifetime, &mib->max_lifetime, lifetime);
  mib->total_access_density += density * weight;
  mp_mib_widen(&mib->min_access_density, &mib->max_access_density, density);
  mib->total_lifetime_access_density += lifetime_density * weight;
  mp_mib_widen(&mib->min_lifetime_access_density, &mib->max_lifetime_access_density,
               lifetime_density);

  mib->num_migrated_cpu += (block->alloc_cpu != block->dealloc_cpu) * weight;
  mib->num_lifetime_overlaps += (block->alloc_time < mib->dealloc_timestamp) * weight;
  mib->num_same_alloc_cpu += (block->alloc_cpu == mib->alloc_cpu_id) * weight;
  mib->num_same_dealloc_cpu += (block->dealloc_cpu == mib->dealloc_cpu_id) * weight;
  mib->alloc_timestamp = block->alloc_time;
  mib->dealloc_timestamp = block->dealloc_time;
  mib->alloc_cpu_id = block->alloc_cpu;
  mib->dealloc_cpu_id = block->dealloc_cpu;
  mib->alloc_count += weight;
}
