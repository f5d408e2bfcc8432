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

char *describe_sizes(const struct analysis *analysis, const struct site *site, size_t limit) {
  g_autoptr(GArray) ranges = site_sizes(analysis, site);
  if (!ranges || ranges->len < 2)
    return NULL;
  GString *text = g_string_new(NULL);
  FOR_EACH_IN(ranges, size_range, range) {
    if (rank_of(ranges, range) >= limit)
      continue;
    g_string_append_printf(
        text, "%s%s%s %s", text->len ? ", " : "", analysis->profile->run.sample_interval ? "~" : "",
        share_in_words(range->allocations, site->values[METRIC_ALLOCATIONS]).text,
        range->min_size ? "are " : "are up to ");
    if (range->min_size && range->min_size < range->max_size)
      g_string_append_printf(text, "%s to ", bytes_in_words(range->min_size).text);
    g_string_append(text, bytes_in_words(range->max_size).text);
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
