#include "views/sizes.h"

#include "analysis/sites/sizes.h"
#include "support/units.h"
#include "views/json_parts.h"

// How many ranges come before this one when they are sorted by falling allocations.
static size_t rank_of(const GArray *ranges, const struct size_range *range) {
  size_t rank = 0;
  FOR_EACH_IN(ranges, size_range, other) {
    rank += other->allocations > range->allocations ||
            (other->allocations == range->allocations && other < range);
  }
  return rank;
}

// The range whose allocations have the most bytes, as far as its bounds tell.
static const struct size_range *heaviest_range(const GArray *ranges) {
  const struct size_range *heaviest = NULL;
  double most = -1;
  FOR_EACH_IN(ranges, size_range, range) {
    const double weight =
        (double)range->allocations * ((double)range->min_size + (double)range->max_size);
    if (weight > most)
      most = weight, heaviest = range;
  }
  return heaviest;
}

char *describe_sizes(const struct analysis *analysis, const struct site *site, size_t limit) {
  enum { FEWEST_ALLOCATIONS = 10 }; // Shares of fewer say little.
  if (has_labels(analysis->options) || site->values[METRIC_ALLOCATIONS] < FEWEST_ALLOCATIONS)
    return NULL;
  g_autoptr(GArray) ranges = site_sizes(analysis, site);
  if (!ranges || ranges->len < 2)
    return NULL;
  GString *text = g_string_new(NULL);
  // A few large blocks may outweigh all others, so a list always has their range.
  const struct size_range *heaviest = limit > 1 ? heaviest_range(ranges) : NULL;
  const uint64_t total = site->values[METRIC_ALLOCATIONS];
  limit -= heaviest && rank_of(ranges, heaviest) >= limit;
  FOR_EACH_IN(ranges, size_range, range) {
    const size_t rank = rank_of(ranges, range);
    const bool is_rare = range->allocations < total / 1000; // Its share would read as 0.0%.
    if (range != heaviest && (rank >= limit || (rank && is_rare)))
      continue;
    g_string_append_printf(text, "%s%s%s %s %s", text->len ? ", " : "",
                           analysis->profile->run.sample_interval ? "~" : "",
                           is_rare ? count_in_words(range->allocations).text
                                   : share_in_words(range->allocations, total).text,
                           is_rare && range->allocations == 1 ? "is" : "are",
                           range->min_size ? "" : "up to ");
    if (range->min_size && range->min_size < range->max_size)
      g_string_append_printf(text, "%s to ", bytes_in_words(range->min_size).text);
    g_string_append_printf(text, "%s", bytes_in_words(range->max_size).text);
  }
  return g_string_free(text, FALSE);
}

json_t *json_sizes(const struct analysis *analysis, const struct site *site) {
  g_autoptr(GArray) ranges = site_sizes(analysis, site);
  if (!ranges)
    return json_null();
  json_t *array = json_array();
  FOR_EACH_IN(ranges, size_range, range) {
    json_array_append_new(array, json_pack("{so so so}", "min_size", json_amount(range->min_size),
                                           "max_size", json_amount(range->max_size), "allocations",
                                           json_amount(range->allocations)));
  }
  return array;
}
