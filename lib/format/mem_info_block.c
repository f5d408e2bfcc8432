#include "format/mem_info_block.h"

#include <memprof/extension_format.h>
#include <stdbool.h>

#define EMPTY_SUM 0
#define EMPTY_MIN UINT64_MAX
#define EMPTY_MAX 0
#define EMPTY_LATER 0

void mp_mib_clear(struct mp_mib *mib) {
#define CLEAR(name, bytes, since, rule) mib->name = EMPTY_##rule;
  MEMPROF_MEM_INFO_BLOCK_FIELDS(CLEAR)
  // No CPU has this number, so the first block is not "on the same CPU as the one before".
  mib->alloc_cpu_id = mib->dealloc_cpu_id = UINT64_MAX;
}

static uint64_t saturating_sum(uint64_t left, uint64_t right) {
  return left + right < left ? UINT64_MAX : left + right;
}

#define MERGE_SUM(name) saturating_sum(earlier->name, later->name)
#define MERGE_MIN(name) (earlier->name < later->name ? earlier->name : later->name)
#define MERGE_MAX(name) (earlier->name > later->name ? earlier->name : later->name)
#define MERGE_LATER(name) later->name

void mp_mib_merge(struct mp_mib *mib, const struct mp_mib *other) {
  if (!other->alloc_count)
    return;
  bool other_is_later = other->dealloc_timestamp >= mib->dealloc_timestamp;
  const struct mp_mib *earlier = other_is_later ? mib : other;
  const struct mp_mib *later = other_is_later ? other : mib;

  // The counters that compare consecutive blocks also compare the last blocks of the two sides.
  bool overlaps = later->alloc_timestamp < earlier->dealloc_timestamp;
  bool same_alloc_cpu = later->alloc_cpu_id == earlier->alloc_cpu_id;
  bool same_dealloc_cpu = later->dealloc_cpu_id == earlier->dealloc_cpu_id;
#define MERGE(name, bytes, since, rule) mib->name = MERGE_##rule(name);
  MEMPROF_MEM_INFO_BLOCK_FIELDS(MERGE)
  mib->num_lifetime_overlaps += overlaps;
  mib->num_same_alloc_cpu += same_alloc_cpu;
  mib->num_same_dealloc_cpu += same_dealloc_cpu;
}

void mp_mib_mark_uncounted(struct mp_mib *mib) {
  // The compiler divides by the count in the file, which may have saturated.
  uint64_t count = mib->alloc_count < UINT32_MAX ? mib->alloc_count : UINT32_MAX;
  mib->total_lifetime_access_density = count * MEMPROF_UNCOUNTED_LIFETIME_DENSITY;
  mib->min_lifetime_access_density = MEMPROF_UNCOUNTED_LIFETIME_DENSITY;
  mib->max_lifetime_access_density = MEMPROF_UNCOUNTED_LIFETIME_DENSITY;
}

size_t mp_mib_file_size(unsigned version) {
  size_t size = version >= MEMPROF_RAW_VERSION_HISTOGRAMS ? sizeof(uint32_t) + sizeof(uint64_t) : 0;
#define MEASURE(name, bytes, since, rule) size += version >= (since) ? (bytes) : 0;
  MEMPROF_MEM_INFO_BLOCK_FIELDS(MEASURE)
  return size;
}

enum { MANTISSA_MAX = (1 << MEMPROF_BUCKET_MANTISSA_BITS) - 1, EXPONENT_MAX = 15 };

uint16_t mp_bucket_encode(uint64_t count) {
  const uint64_t largest = (uint64_t)MANTISSA_MAX << EXPONENT_MAX;
  uint64_t mantissa = count < largest ? count : largest;
  unsigned exponent = 0;
  for (; mantissa > MANTISSA_MAX; exponent++)
    mantissa = (mantissa + 1) / 2;
  return (uint16_t)(exponent << MEMPROF_BUCKET_MANTISSA_BITS | mantissa);
}

uint64_t mp_bucket_decode(uint16_t encoded) {
  return (uint64_t)(encoded & MANTISSA_MAX) << (encoded >> MEMPROF_BUCKET_MANTISSA_BITS);
}
