// Chooses allocations at random, in proportion to their size, and weights them.
//
// Points fall along a thread's allocated bytes as a Poisson process. A block of n bytes is sampled
// if a point falls in it, which has probability p = 1 - exp(-n / interval). Its weight is 1 / p,
// rounded up or down at random so that the mean is exact. Totals are therefore unbiased.
//
// Ownership: one thread. All zeros is ready, and passes over nothing.
#pragma once

#include "common/compiler.h"

struct mp_sampler {
  uint64_t distance; // Bytes to the next point.
  uint64_t random;   // 0 until seeded.
};

// An empty block must have a chance too.
MP_INLINE uint64_t mp_sampled_length(size_t size) { return size | 1; }

// Returns false if mp_sampler_weigh() must decide.
MP_INLINE bool mp_sampler_passes_over(struct mp_sampler *sampler, size_t size) {
  if (MP_UNLIKELY(mp_sampled_length(size) >= sampler->distance))
    return false;
  sampler->distance -= mp_sampled_length(size);
  return true;
}

void mp_sampler_seed(struct mp_sampler *sampler, uint64_t seed, uint64_t interval);

// Returns the block's weight, or 0 if it is not sampled. The sampler has been seeded.
uint64_t mp_sampler_weigh(struct mp_sampler *sampler, size_t size, uint64_t interval);
