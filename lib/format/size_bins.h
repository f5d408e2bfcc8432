// The bins of a size histogram, which MEMPROF_SIZE_BINS describes.
#pragma once

#include "base/compiler.h"

#include <memprof/extension_format.h>

struct mp_size_counts {
  uint64_t counts[MEMPROF_SIZE_BINS];
};

MP_INLINE size_t mp_size_bin(uint64_t size) {
  return mp_min(mp_log2((size - !!size) | 7) - 2, MEMPROF_SIZE_BINS - 1);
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
