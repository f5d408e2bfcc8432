#include "support.h"

#include <cmath>

extern "C" {
#include "recorder/sampler.h"
}

// The sizes take turns, so a sampler with a fixed period would favour some.
TEST(Sampler, CountsAreUnbiasedForSmallAndLargeBlocks) {
  const uint64_t interval = 4096, rounds = 1000000, sizes[] = {0, 16, 300, 4096, 9000, 1000000};
  for (uint64_t seed = 1; seed <= 3; seed++) {
    mp_sampler sampler;
    mp_sampler_seed(&sampler, seed, interval);
    std::map<uint64_t, double> estimates, levels;
    for (uint64_t round = 0; round < rounds; round++)
      for (uint64_t size : sizes) {
        if (mp_sampler_passes_over(&sampler, size))
          continue;
        const mp_weights weights = mp_sampler_weigh(&sampler, size, interval, seed * interval);
        estimates[size] += double(weights.totals);
        levels[size] += double(weights.heap_size);
      }
    for (uint64_t size : sizes) {
      double chance = -std::expm1(-double(size | 1) / interval);
      double deviation =
          std::sqrt(rounds * (1 - chance) / chance + (chance < 1 ? rounds / 4.0 : 0));
      EXPECT_NEAR(estimates[size], rounds, 4 * deviation) << size;
      EXPECT_NEAR(levels[size], rounds, 4 * deviation + 2000) << size;
    }
  }
}
