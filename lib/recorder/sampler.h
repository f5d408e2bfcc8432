// Chooses allocations at random, in proportion to their size, and weights them.
//
// Points fall along a thread's allocated bytes as a Poisson process. A block of n bytes is sampled
// if a point falls in it, which has probability p = 1 - exp(-n / interval). Its weight is 1 / p,
// rounded up or down at random so that the mean is exact. Totals are therefore unbiased.
//
// The highest of many estimates is not: it is where they erred most. So a second, denser series of
// points, which needs no stacks, chooses the moment of the peak, and the first says what was there.
//
// Ownership: one thread. All zeros is ready, and passes over nothing.
#pragma once

#include "blocks/record.h"

struct mp_sampler {
  uint64_t distance; // Bytes that may be passed over.
  uint64_t allowed;  // What that began as.
  uint64_t random;   // 0 until seeded.
  uint64_t to_totals_point, to_level_point;
  bool has_sampled; // The last block that was weighed.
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

// Whether the thread's latest allocation was sampled.
MP_INLINE bool mp_sampler_took_last(const struct mp_sampler *sampler) {
  return sampler->has_sampled && sampler->distance == sampler->allowed;
}

void mp_sampler_seed(struct mp_sampler *sampler, uint64_t seed, uint64_t interval);

// Both weights are 0 if the block is not sampled. The sampler has been seeded. It then passes over
// less than `stride` bytes.
struct mp_weights mp_sampler_weigh(struct mp_sampler *sampler, size_t size, uint64_t interval,
                                   uint64_t stride);
