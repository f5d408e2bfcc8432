// The slab heap's size classes: every multiple of a step up to 1 KiB, then eight sizes per
// doubling. The step is 64 bytes, or 16 with histograms.
//
// Invariant: every class size is a multiple of the step, so no two blocks share an access counter.
//            If a request is a multiple of a power of two, so is its class size.
#pragma once

#include "base/compiler.h"

enum {
  MP_STEPPED_BITS = 10,
  MP_SLAB_BLOCK_BITS = 16,
  MP_SMALLEST_STEP_BITS = 4,
  MP_DOUBLING_BITS = 3,
  MP_STEPPED_CLASSES = 1 << (MP_STEPPED_BITS - MP_SMALLEST_STEP_BITS),
  MP_SIZE_CLASSES =
      MP_STEPPED_CLASSES + ((MP_SLAB_BLOCK_BITS - MP_STEPPED_BITS) << MP_DOUBLING_BITS),
};
#define MP_SLAB_BLOCK_MAX ((size_t)1 << MP_SLAB_BLOCK_BITS)

// `size` is from 1 to MP_SLAB_BLOCK_MAX.
MP_INLINE size_t mp_size_class_of(size_t size, unsigned step_bits) {
  size_t last = size - 1;
  if (MP_LIKELY(!(last >> MP_STEPPED_BITS)))
    return last >> step_bits;
  size_t doublings = mp_log2(last) - MP_STEPPED_BITS;
  size_t eighths = last >> (mp_log2(last) - MP_DOUBLING_BITS) & ((1 << MP_DOUBLING_BITS) - 1);
  return MP_STEPPED_CLASSES + (doublings << MP_DOUBLING_BITS) + eighths;
}

// The block size of a class, in bytes.
static inline size_t mp_size_of_class(size_t size_class, unsigned step_bits) {
  if (size_class < MP_STEPPED_CLASSES)
    return (size_class + 1) << step_bits;
  size_t doublings = (size_class - MP_STEPPED_CLASSES) >> MP_DOUBLING_BITS;
  size_t eighths = size_class & ((1 << MP_DOUBLING_BITS) - 1);
  return ((1 << MP_DOUBLING_BITS) + eighths + 1)
         << (MP_STEPPED_BITS + doublings - MP_DOUBLING_BITS);
}
