// A second shadow, covering only the heap, that counts reads and writes separately and marks which
// parts of a block were touched. Only a program built with `memprof flags --reads-and-writes` has
// it.
//
// Invariant: counters outside live blocks are zero. Every access counted here is also counted in
//            the main shadow (shadow.h), which has the same 64-byte granules.
// Ordering:  none. Threads that race may lose counts, but a counter never falls back to zero.
#pragma once

#include "blocks/record.h"
#include "blocks/shadow.h"

// The compiler does not report the width of an access, so each marks this many bytes as touched.
enum { MP_TOUCH_BYTES = 32, MP_TOUCH_BITS = MP_GRANULE / MP_TOUCH_BYTES };

enum mp_direction { MP_READ, MP_WRITE };

// One word for each direction. Its low bits mark the touched parts of the granule, and the rest is
// the count.
typedef uint64_t mp_split_counters[2];

struct mp_split_shadow {
  struct mp_range heap; // Empty if there is no such shadow.
  mp_split_counters *counters;
};
MP_SHARED struct mp_split_shadow mp_split_shadow;

bool mp_split_shadow_map(struct mp_range heap);

static inline size_t mp_split_shadow_size(void) {
  return mp_split_shadow.heap.size / MP_GRANULE * sizeof(mp_split_counters);
}

MP_INLINE void mp_split_count(uintptr_t address, enum mp_direction direction) {
  const size_t offset = mp_untagged(address) - mp_split_shadow.heap.start;
  if (offset < mp_split_shadow.heap.size) {
    uint64_t *counter = &mp_split_shadow.counters[offset / MP_GRANULE][direction];
    *counter = (*counter + (1 << MP_TOUCH_BITS)) | 1U << offset % MP_GRANULE / MP_TOUCH_BYTES;
  }
}

// As mp_shadow_count_range().
void mp_split_count_range(uintptr_t start, size_t size, enum mp_direction direction);

// The totals of a block. With `clear`, its counters go back to zero.
struct mp_split mp_split_total(uintptr_t block, size_t size, bool clear);
