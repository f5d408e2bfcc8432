#include "hints/idle_rule.h"

#include "analysis/sites/cold.h"
#include "support/units.h"

#include <math.h>

// "Nearly all": the share of the watched time that must be idle, and of the samples that must have
// lived long enough to be watched. The second keeps many short, busy lives from hiding behind a few
// long, idle ones.
static const double NEARLY_ALL = 0.95;
// A block is not watched in the period in which it is allocated and filled. That time, in which its
// use is unknown, may be at most half of its life.
static const double LEAST_WATCHED = 0.5;
// The samples must show with 95% confidence, for which Z is the normal quantile, that this share of
// the stack's blocks is idle. That takes 11 samples if all are idle.
static const double LEAST_SURE_SHARE = 0.8, Z = 1.645;
// A block of this many sampling intervals is sampled with a probability of 95%.
enum { SURELY_SAMPLED = 3 };

// The lower end of the Wilson score interval for a share that was seen in `count` samples.
static double lowest_likely_share(double share, double count) {
  const double spread = Z * sqrt(share * (1 - share) / count + Z * Z / (4 * count * count));
  return (share + Z * Z / (2 * count) - spread) / (1 + Z * Z / count);
}

// The share of the samples that were watched, times the share of their watched time that was idle.
static double idle_share(const struct idle_figures *figures) {
  return (double)figures->watched_samples / (double)figures->samples *
         ((double)figures->idle_time / (double)figures->watched_time);
}

// Whether the samples were idle for nearly all their lives.
static bool looks_cold(const struct idle_figures *figures, double least_lifetime) {
  return figures->samples && figures->watched_time && idle_share(figures) >= NEARLY_ALL &&
         (double)figures->watched_time >= LEAST_WATCHED * (double)figures->lifetime &&
         (double)figures->lifetime >= least_lifetime * 1000 * (double)figures->samples;
}

// Whether the samples speak for the stack's other blocks. If the blocks are so large that all were
// sampled, there are no others, and one sample is enough.
static bool is_sure(const struct profile *profile, uint32_t stack) {
  const struct idle_figures *figures = idle_of_stack(&profile->idle, stack);
  return lowest_likely_share(idle_share(figures), (double)figures->samples) >= LEAST_SURE_SHARE ||
         (MEASURE(profile, stack, mib.min_size) / SURELY_SAMPLED >= profile->run.sample_interval &&
          (double)figures->samples >=
              NEARLY_ALL * (double)MEASURE(profile, stack, mib.alloc_count));
}

void set_coldness(struct profile *profile, uint32_t stack, bool is_cold) {
  struct measures measures = measure_table_get(&profile->measures, stack);
  measures.mib.alloc_count = 1; // So that the totals are the means.
  measures.mib.total_lifetime = is_cold ? UINT64_C(2000) * COMPILER_COLD_LIFETIME : 0;
  measures.mib.total_lifetime_access_density = is_cold ? 0 : MEMPROF_UNCOUNTED_LIFETIME_DENSITY;
  measure_table_set(&profile->measures, stack, &measures);
}

struct idle_verdicts derive_coldness(struct profile *profile, double least_lifetime,
                                     bool drops_unsure) {
  struct idle_verdicts verdicts = {0, 0, 0};
  for (uint32_t stack = 0; stack < profile->stacks->len; stack++) {
    const uint64_t allocations = MEASURE(profile, stack, mib.alloc_count),
                   held = MEASURE(profile, stack, figures.peak_bytes);
    if (!allocations)
      continue;
    const struct idle_figures *figures = idle_of_stack(&profile->idle, stack);
    // A stack that was cut short may stand for any number of others.
    const bool is_candidate = looks_cold(figures, least_lifetime) &&
                              !(profile_stack(profile, stack)->flags & MEMPROF_STACK_CUT),
               is_cold = is_candidate && is_sure(profile, stack);
    add_to(&verdicts.heap, held);
    add_to(is_cold ? &verdicts.cold : &verdicts.unsure, is_candidate ? held : 0);
    set_coldness(profile, stack, is_cold);
    if (drops_unsure && is_candidate && !is_cold)
      measure_table_set(&profile->measures, stack, &(struct measures){.mapping_name = NULL});
  }
  return verdicts;
}
