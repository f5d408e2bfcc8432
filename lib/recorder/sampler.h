// Chooses allocations at random, in proportion to their size, and weights them.
//
// Sample points fall along a thread's allocated bytes as a Poisson process. A block of n bytes is
// sampled if a point falls in it, which has probability p = 1 - exp(-n / interval). Its weight is 1
// / p, rounded up or down at random so that the mean is exact. Totals are therefore unbiased.
//
// The maximum of many estimates is biased, because it tends to be where they erred most. So a
// second, denser Poisson process, which needs no stacks, estimates the heap's size and picks the
// moment of the peak. The first process then gives the contents at that moment.
//
// Ownership: one thread. All zeros is ready, and sends the first block to mp_sampler_weigh().
#pragma once

#include "blocks/record.h"

struct mp_sampler {
  uint64_t distance; // Bytes that may still be skipped.
  uint64_t allowed;  // The value that `distance` started from.
  uint64_t random;   // 0 until seeded.
  uint64_t to_totals_point, to_heap_size_point;
  bool has_sampled; // Whether the last block that was weighed was sampled.
};

// An empty block must have a chance too.
MP_INLINE uint64_t mp_sampled_length(size_t size) { return size | 1; }

// The fast path. Returns true if the block is not sampled, and false if mp_sampler_weigh() must
// decide.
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

// Returns a block's weights, each of which is 0 if no point of its process falls in the block. The
// sampler must be seeded. Afterwards, the fast path skips less than `stride` bytes.
struct mp_weights mp_sampler_weigh(struct mp_sampler *sampler, size_t size, uint64_t interval,
                                   uint64_t stride);
