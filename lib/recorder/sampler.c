#include "recorder/sampler.h"

// How many times as dense the points for the heap's size are as those for the totals. They need no
// stack walk, so more of them cost little.
#define HEAP_SIZE_DENSITY 3.0
#define LOG_OF_TWO 0.6931471805599453

// Uniform in (0, 1], from a 64-bit counter scrambled by multiplication and shifts.
static double next_fraction(struct mp_sampler *sampler) {
  uint64_t bits = sampler->random += 2 * MP_HASH_MULTIPLIER; // Stays odd, so never 0.
  for (int round = 0; round < 3; round++)
    bits = (bits ^ bits >> 31) * MP_HASH_MULTIPLIER;
  return (double)((bits >> 11) + 1) / (double)((uint64_t)1 << 53);
}

// -ln(fraction), by the series of the inverse hyperbolic tangent. The runtime cannot link libm.
static double negative_logarithm(double fraction) {
  double halvings = 0, sum = 0;
  while (fraction < 0.7) {
    fraction *= 2;
    halvings++;
  }
  double ratio = (1 - fraction) / (1 + fraction), power = ratio;
  for (int odd = 1; odd < 20; odd += 2, power *= ratio * ratio)
    sum += power / odd;
  return halvings * LOG_OF_TWO + 2 * sum;
}

// 1 - exp(-mean): the chance of at least one point where `mean` are expected.
static double chance_of_a_point(double mean) {
  if (mean > 40)
    return 1;
  int halvings = 0;
  while (mean > 0.125) {
    mean /= 2;
    halvings++;
  }
  double chance = 0;
  for (int order = 10; order > 0; order--)
    chance = mean / order * (1 - chance);
  while (halvings--)
    chance *= 2 - chance;
  return chance;
}

static uint64_t draw_distance(struct mp_sampler *sampler, double interval) {
  return (uint64_t)(negative_logarithm(next_fraction(sampler)) * interval) + 1;
}

void mp_sampler_seed(struct mp_sampler *sampler, uint64_t seed, uint64_t interval) {
  *sampler = (struct mp_sampler){.random = seed * MP_HASH_MULTIPLIER * 2 + 1};
  sampler->to_totals_point = draw_distance(sampler, (double)interval);
  sampler->to_heap_size_point = draw_distance(sampler, (double)interval / HEAP_SIZE_DENSITY);
}

static uint64_t weigh_by(struct mp_sampler *sampler, uint64_t *to_point, size_t size,
                         double interval) {
  *to_point -= sampler->allowed - sampler->distance;
  if (mp_sampled_length(size) < *to_point) {
    *to_point -= mp_sampled_length(size);
    return 0;
  }
  *to_point = draw_distance(sampler, interval);
  double chance = chance_of_a_point((double)mp_sampled_length(size) / interval);
  return (uint64_t)(1 / chance + (1 - next_fraction(sampler)));
}

struct mp_weights mp_sampler_weigh(struct mp_sampler *sampler, size_t size, uint64_t interval,
                                   uint64_t stride) {
  const struct mp_weights weights = {
      weigh_by(sampler, &sampler->to_totals_point, size, (double)interval),
      weigh_by(sampler, &sampler->to_heap_size_point, size, (double)interval / HEAP_SIZE_DENSITY)};
  sampler->has_sampled = weights.totals;
  sampler->distance = sampler->allowed =
      mp_min(mp_min(sampler->to_totals_point, sampler->to_heap_size_point), stride);
  return weights;
}
