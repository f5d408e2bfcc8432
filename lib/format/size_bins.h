// The bins of a size histogram, which MEMPROF_SIZE_BINS describes.
#pragma once

#include <memprof/extension_format.h>
#include <stdbool.h>
#include <stddef.h>

struct mp_size_counts {
  uint64_t counts[MEMPROF_SIZE_BINS];
};

static inline size_t mp_size_bin(uint64_t size) {
  const size_t bin = 61 - (size_t)__builtin_clzl((size - !!size) | 7);
  return bin < MEMPROF_SIZE_BINS ? bin : MEMPROF_SIZE_BINS - 1;
}

static inline uint64_t mp_size_bin_start(size_t bin) { return bin ? (UINT64_C(4) << bin) + 1 : 0; }

// The largest size in a bin.
static inline uint64_t mp_size_bin_end(size_t bin) {
  return bin < MEMPROF_SIZE_BINS - 1 ? UINT64_C(8) << bin : UINT64_MAX;
}

// Whether blocks with these extremes need a histogram.
static inline bool mp_sizes_span_bins(uint64_t min_size, uint64_t max_size) {
  return min_size < max_size && mp_size_bin(min_size) != mp_size_bin(max_size);
}
