// Chooses allocations at random, in proportion to their size, and weights them.
//
// Sample points fall along a thread's allocated bytes at random, on average `interval` bytes apart
// (a Poisson process). A block of n bytes is sampled if a point falls in it, which has probability
// p = 1 - exp(-n / interval). Its weight, the number of blocks that it stands for, is 1/p, rounded
// up or down at random so that the mean is exact. Totals are therefore unbiased.
//
// The peak needs more care. The highest of many noisy estimates is probably one that came out too
// high. So there are two independent sets of points. The *heap-size points* are denser, need no
// call stacks, and only choose the moment of the peak. The *totals points* say what was live then.
//
// Threads:   for use by one thread only. A zero-initialised sampler is valid: its fast path
//            declines the first block, so that the caller can seed it on the slow path.
#pragma once

#include "blocks/record.h"

struct mp_sampler {
  uint64_t distance; // Bytes that the fast path may still skip.
  uint64_t allowed;  // The value that `distance` started from.
  uint64_t random;   // The state of the random number generator. 0 until seeded.
  // Bytes to the next point of each set, as of the last call to mp_sampler_weigh().
  uint64_t to_totals_point, to_heap_size_point;
  bool has_sampled; // Whether the last block that was weighed was sampled.
};

// The length that a block has for sampling. Setting the low bit gives an empty block a chance too,
// without a branch. The weights use the same length, so the extra byte adds no bias.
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

// Draws the first points. `interval` is the mean number of bytes between totals points.
void mp_sampler_seed(struct mp_sampler *sampler, uint64_t seed, uint64_t interval);

// Returns a block's weights, each of which is 0 if no point of its set falls in the block. The
// sampler must be seeded. Afterwards, the fast path skips less than `stride` bytes, so that the
// caller regains control for other work, such as timed dumps, even if no sample is due.
struct mp_weights mp_sampler_weigh(struct mp_sampler *sampler, size_t size, uint64_t interval,
                                   uint64_t stride);
