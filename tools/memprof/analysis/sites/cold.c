#include "analysis/sites/cold.h"

// A near miss is within an order of magnitude of the threshold.
enum { NEAR_FACTOR = 10 };

double mean_lifetime_seconds(const struct mp_mib *mib) {
  return (double)mib->total_lifetime / (double)mib->alloc_count / 1000;
}

double mean_lifetime_density(const struct mp_mib *mib) {
  return (double)mib->total_lifetime_access_density / (double)mib->alloc_count / 100;
}

struct cold_verdict judge_coldness(struct cold_rule rule, const struct mp_mib *mib,
                                   uint64_t run_milliseconds) {
  double lifetime = mean_lifetime_seconds(mib), density = mean_lifetime_density(mib);
  // The compiler compares in single precision.
  struct cold_verdict verdict = {lifetime < rule.lifetime, (float)density >= (float)rule.density,
                                 false};

  // A block that lives for much of a short run may well live for all of a long one, and its few
  // accesses would then be spread over that time.
  bool lives_long =
      lifetime * NEAR_FACTOR >= rule.lifetime || lifetime * 1000 * 2 >= (double)run_milliseconds;
  double spread = verdict.too_short ? density * lifetime / rule.lifetime : density;
  verdict.is_near_miss = !is_cold(verdict) && lives_long &&
                         spread < rule.density * (verdict.too_short ? 1 : NEAR_FACTOR);
  return verdict;
}
