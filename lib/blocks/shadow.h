// Shadow memory: the access counters that instrumented code increments, for every address.
//
//   default mode     a 64-bit counter for each 64 bytes, at base + (address & ~63) / 8
//   histogram mode   an 8-bit counter, which sticks at 255, for each 8 bytes, at base + address / 8
//
// Invariant: the counters of heap memory that is not in a live block are zero.
// Ordering:  none. Increments are not atomic, so threads that race on one counter lose counts.
#pragma once

#include "os/process.h"

enum { MP_SHADOW_SCALE = 3, MP_GRANULE = 64, MP_ACCESS_BYTES = 8 };
#define MP_SHADOW_SIZE ((size_t)1 << (mp_process_address_bits() - MP_SHADOW_SCALE))

struct mp_shadow {
  uintptr_t base;
  bool histograms;
  bool needs_slow_path; // True if histograms or split_shadow.h rule out the inline paths.
};
MP_SHARED struct mp_shadow mp_shadow;

// Maps the shadow at an address of the kernel's choice, replacing any earlier shadow.
bool mp_shadow_map(void);

// The counter for an address in default mode.
MP_INLINE uint64_t *mp_shadow_counter(uintptr_t address) {
  return (uint64_t *)(mp_shadow.base +
                      (mp_round_down(mp_untagged(address), MP_GRANULE) >> MP_SHADOW_SCALE));
}

// The counter for an address in histogram mode.
MP_INLINE uint8_t *mp_shadow_bucket(uintptr_t address) {
  return (uint8_t *)(mp_shadow.base + (mp_untagged(address) >> MP_SHADOW_SCALE));
}

MP_INLINE void mp_shadow_count_in_bucket(uintptr_t address) {
  uint8_t *bucket = mp_shadow_bucket(address);
  *bucket += *bucket != UINT8_MAX;
}

// Counts one access at `start`, `start + 8` and so on within `size` bytes.
void mp_shadow_count_range(uintptr_t start, size_t size);

MP_INLINE bool mp_shadow_is_short_range(size_t size) {
  return size <= MP_GRANULE && !mp_shadow.needs_slow_path;
}

// The fast form of mp_shadow_count_range(), if mp_shadow_is_short_range(). Touches 1 or 2 counters.
MP_INLINE void mp_shadow_count_short_range(uintptr_t start, size_t size) {
  uint64_t *counter = mp_shadow_counter(start);
  size_t count = (size + MP_ACCESS_BYTES - 1) / MP_ACCESS_BYTES;
  size_t room = (MP_GRANULE - start % MP_GRANULE + MP_ACCESS_BYTES - 1) / MP_ACCESS_BYTES;
  if (MP_UNLIKELY(count > room)) {
    counter[1] += count - room;
    count = room;
  }
  counter[0] += count;
}

// Calls `add` on the parts of a range of counters that may have been touched, and returns the sum
// of its results. In a large range, it skips pages that are not resident.
uint64_t mp_shadow_add_up(uintptr_t start, uintptr_t end,
                          uint64_t (*add)(uintptr_t start, uintptr_t end, void *context),
                          void *context);

// The accesses to a block so far. With `clear`, its counters go back to zero.
uint64_t mp_shadow_total(uintptr_t block, size_t size, bool clear);

// As mp_shadow_total() with `clear`, and faster for small blocks. Not for histogram mode.
MP_INLINE uint64_t mp_shadow_take(uintptr_t block, size_t size) {
  if (MP_UNLIKELY(size > 8 * (size_t)MP_GRANULE))
    return mp_shadow_total(block, size, true);
  volatile uint64_t *counter = mp_shadow_counter(block); // Volatile, or the loop calls memset.
  volatile uint64_t *last = counter + (size - 1) / MP_GRANULE;
  uint64_t total = 0;
  do {
    total += *counter;
    *counter = 0;
  } while (counter++ < last);
  return total;
}

// Set if the compiler may increment the 8-bit buckets as 64-bit counters, as clang 19 does. Their
// sum is then too low.
MP_SHARED bool mp_shadow_may_miscount;

// Whether the histogram of a block may have lost accesses. `total` is the sum of its buckets.
bool mp_shadow_is_saturated(const uint8_t *buckets, size_t size, uint64_t total);
