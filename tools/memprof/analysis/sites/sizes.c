#include "analysis/sites/sizes.h"

GArray *site_sizes(const struct analysis *analysis, const struct site *site) {
  const struct profile *profile = analysis->profile;
  struct mp_size_counts sum = {{0}};
  FOR_EACH_STACK_OF(stack, analysis, site) {
    if (size_histograms_sum(&profile->sizes, stack, &sum) !=
        MEASURE(profile, stack, mib.alloc_count))
      return NULL;
  }
  const struct mp_mib mib = site_totals(analysis, site).sum.mib;
  if (!mib.alloc_count)
    return NULL;
  const bool has_extremes = !profile->run.sample_interval;
  GArray *ranges = g_array_new(FALSE, FALSE, sizeof(struct size_range));
  for (size_t bin = 0; bin < MEMPROF_SIZE_BINS; bin++) {
    const struct size_range range = {
        MAX(mp_size_bin_start(bin), has_extremes ? mib.min_size : 0),
        MIN(mp_size_bin_end(bin),
            has_extremes || bin == MEMPROF_SIZE_BINS - 1 ? mib.max_size : UINT64_MAX),
        sum.counts[bin]};
    g_array_append_vals(ranges, &range, range.allocations != 0);
  }
  return ranges;
}
