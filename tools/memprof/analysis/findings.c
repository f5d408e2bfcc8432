#include "analysis/findings.h"

#include "analysis/resident.h"
#include "analysis/sites/hints.h"

#include <limits.h>

enum {
  LEAST_UNTOUCHED_BYTES = 1024,
  LEAST_PARTLY_TOUCHED = 256, // The mean size, far above what one access marks.
  TOUCHED_DIVISOR = 4,
  LEAST_REGROWTHS = 8,
  LEAST_REGROWN_BYTES = 4096,
  LEAST_HISTOGRAM_ACCESSES = 100,
  HOT_PERCENT = 90,
  HOT_RANGES_SHOWN = 4,
};

// Returns NULL if there is nothing to say.
typedef char *examiner(const struct analysis *analysis, const struct site *site);

static bool matters(const struct analysis *analysis, enum metric metric, uint64_t amount) {
  return amount >= analysis->totals.values[metric] / 200;
}

// libc uses its own blocks in ways that nothing counts.
static bool has_counted_accesses(const struct analysis *analysis, const struct site *site,
                                 uint32_t stack) {
  g_autoptr(GArray) calls = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  stack_calls(analysis, stack, calls);
  const struct call *allocating = analysis_call(analysis, g_array_index(calls, uint32_t, 0));
  return g_str_has_prefix(allocating->name, "std::") ||
         (allocating->module == analysis_call(analysis, site->call)->module &&
          analysis->call_roles[site->call].origin >= ORIGIN_USER);
}

static char *examine_untouched(const struct analysis *analysis, const struct site *site) {
  enum metric held = usual_metric(analysis->profile);
  uint64_t least = MAX(LEAST_UNTOUCHED_BYTES, analysis->totals.values[held] / 100), bytes = 0;
  if (site->values[METRIC_ACCESSES] || site->values[held] < least)
    return NULL;
  FOR_EACH_STACK_OF(stack, analysis, site) {
    if (has_counted_accesses(analysis, site, stack))
      bytes = saturating_add(bytes, stack_value(analysis, stack, held));
  }
  if (bytes < least)
    return NULL;
  return g_strdup_printf("%s %s and never touched, by instrumented code or through libc.",
                         bytes_in_words(bytes).text,
                         held == METRIC_PEAK ? "held at the peak" : "allocated");
}

// Whether code that counts nothing could have gone over most of what the stack's blocks hold.
static bool has_uncounted_accesses(const struct analysis *analysis, uint32_t number) {
  const uint64_t mean_size = MEASURE(analysis->profile, number, mib.total_size) /
                             MAX(MEASURE(analysis->profile, number, mib.alloc_count), 1);
  return analysis->uncounted_code.reach == REACHES_ANY_BLOCK ||
         (analysis->uncounted_code.reach == REACHES_SMALL_OBJECTS && mean_size <= PATH_MAX);
}

// The stacks whose accesses are all known by their direction.
static bool is_split(const struct analysis *analysis, const struct site *site, uint32_t number) {
  const struct profile *profile = analysis->profile;
  return MEASURE(profile, number, mib.total_access_count) &&
         MEASURE(profile, number, figures.reads) + MEASURE(profile, number, figures.writes) >=
             MEASURE(profile, number, mib.total_access_count) &&
         has_counted_accesses(analysis, site, number) && !has_uncounted_accesses(analysis, number);
}

static bool is_weighty(const struct analysis *analysis, uint64_t bytes, uint64_t peak) {
  return bytes >= LEAST_UNTOUCHED_BYTES &&
         (matters(analysis, METRIC_BYTES, bytes) || (peak && matters(analysis, METRIC_PEAK, peak)));
}

static void add_stack(struct measures *sum, const struct profile *profile, uint32_t number) {
  const struct measures own = stack_measures(profile, number);
  measures_add(sum, &own.mib, &own.figures);
}

static char *examine_unread(const struct analysis *analysis, const struct site *site) {
  const struct profile *profile = analysis->profile;
  struct measures sum = {.mapping_name = NULL};
  FOR_EACH_STACK_OF(number, analysis, site) {
    if (!MEASURE(profile, number, figures.reads) && is_split(analysis, site, number))
      add_stack(&sum, profile, number);
  }
  if (!is_weighty(analysis, sum.mib.total_size, sum.figures.peak_bytes))
    return NULL;
  return g_strdup_printf("%s in %s written and never read, by instrumented code or through libc.",
                         bytes_in_words(sum.mib.total_size).text,
                         count_of(sum.mib.alloc_count, "block").text);
}

// What realloc carries into a block does not count as touched.
static char *examine_barely_touched(const struct analysis *analysis, const struct site *site) {
  const struct profile *profile = analysis->profile;
  struct measures sum = {.mapping_name = NULL};
  FOR_EACH_STACK_OF(number, analysis, site) {
    if (MEASURE(profile, number, figures.touched_bytes) <=
            MEASURE(profile, number, mib.total_size) / TOUCHED_DIVISOR &&
        !MEASURE(profile, number, figures.regrown_blocks) &&
        MEASURE(profile, number, mib.total_size) / LEAST_PARTLY_TOUCHED >=
            MEASURE(profile, number, mib.alloc_count) &&
        is_split(analysis, site, number))
      add_stack(&sum, profile, number);
  }
  if (!is_weighty(analysis, sum.mib.total_size, sum.figures.peak_bytes))
    return NULL;
  return g_strdup_printf(
      "Only about %s of %s in %s is ever touched: %s of each %s, on average. Allocate less.",
      share_in_words(sum.figures.touched_bytes, sum.mib.total_size).text,
      bytes_in_words(sum.mib.total_size).text, count_of(sum.mib.alloc_count, "block").text,
      bytes_in_words(sum.figures.touched_bytes / sum.mib.alloc_count).text,
      bytes_in_words(sum.mib.total_size / sum.mib.alloc_count).text);
}

static char *examine_regrown(const struct analysis *analysis, const struct site *site) {
  struct totals totals = site_totals(analysis, site);
  const struct memprof_context *figures = &totals.sum.figures;
  if (analysis->profile->run.sample_interval || figures->regrown_blocks < LEAST_REGROWTHS ||
      figures->regrown_bytes < LEAST_REGROWN_BYTES ||
      figures->regrown_blocks < site->values[METRIC_ALLOCATIONS] / 2 ||
      !(matters(analysis, METRIC_BYTES, figures->regrown_bytes) ||
        matters(analysis, METRIC_ALLOCATIONS, figures->regrown_blocks)))
    return NULL;
  return g_strdup_printf(
      "Grown by repeated realloc: %s times, up to %s, carrying along %s. Reserve "
      "the size once, or grow in larger steps.",
      count_in_words(figures->regrown_blocks).text, bytes_in_words(totals.sum.mib.max_size).text,
      bytes_in_words(figures->regrown_bytes).text);
}

static int larger_first(const void *left, const void *right) {
  return (*(const uint64_t *)left < *(const uint64_t *)right) -
         (*(const uint64_t *)left > *(const uint64_t *)right);
}

// The least count of the fewest buckets that together have most of the accesses.
static uint64_t hot_threshold(GArray *histogram, double total) {
  g_autoptr(GArray) sorted = g_array_copy(histogram);
  g_array_sort(sorted, larger_first);
  size_t taken = 0;
  for (double sum = 0; taken < sorted->len && sum * 100 < total * HOT_PERCENT; taken++)
    sum += (double)g_array_index(sorted, uint64_t, taken);
  return g_array_index(sorted, uint64_t, taken - 1);
}

static char *examine_hot_ranges(const struct analysis *analysis, const struct site *site) {
  g_autoptr(GArray) histogram = site_histogram(analysis, site);
  const uint64_t *buckets = (const uint64_t *)histogram->data;
  double total = 0, hot = 0;
  for (size_t bucket = 0; bucket < histogram->len; bucket++)
    total += (double)buckets[bucket];
  if (total < LEAST_HISTOGRAM_ACCESSES ||
      total < (double)analysis->totals.values[METRIC_ACCESSES] / 10000)
    return NULL;
  uint64_t threshold = hot_threshold(histogram, total),
           size = site_totals(analysis, site).sum.mib.max_size;
  g_autoptr(GString) ranges = g_string_new(NULL);
  size_t hot_buckets = 0, range_count = 0;
  for (size_t bucket = 0; bucket < histogram->len; bucket++) {
    size_t first = bucket;
    for (; bucket < histogram->len && buckets[bucket] >= threshold; bucket++, hot_buckets++)
      hot += (double)buckets[bucket];
    if (bucket > first && ++range_count <= HOT_RANGES_SHOWN)
      g_string_append_printf(ranges, "%s%zu-%lu", ranges->len ? ", " : "",
                             first * MEMPROF_BUCKET_BYTES,
                             MIN(bucket * MEMPROF_BUCKET_BYTES, size) - 1);
  }
  if (range_count > HOT_RANGES_SHOWN)
    g_string_append_printf(ranges, " and %zu more ranges", range_count - HOT_RANGES_SHOWN);
  if (2 * hot_buckets > histogram->len)
    return NULL;
  return g_strdup_printf("Bytes %s of its %s blocks are hot: they get %.0f%% of the accesses.",
                         ranges->str, bytes_in_words(size).text, 100 * hot / total);
}

static char *examine_near_miss(const struct analysis *analysis, const struct site *site) {
  const struct cold_rule rule = analysis->options->cold_rule;
  struct mp_mib nearest = {0};
  struct cold_verdict verdict = {0};
  FOR_EACH_STACK_OF(stack, analysis, site) { // The largest of those that fail fewest thresholds.
    const struct mp_mib mib = stack_mib(analysis->profile, stack);
    struct cold_verdict other = judge_coldness(rule, &mib, analysis->duration);
    int fewer = (verdict.too_short + verdict.too_busy) - (other.too_short + other.too_busy);
    if (mib.alloc_count && other.is_near_miss && !analysis->stack_roles[stack].is_kept &&
        (!nearest.alloc_count || fewer > 0 || (!fewer && mib.total_size > nearest.total_size)))
      nearest = mib, verdict = other;
  }
  if (!nearest.alloc_count)
    return NULL;
  GString *text = g_string_new(NULL);
  g_string_printf(text, "%s would be cold, but", bytes_in_words(nearest.total_size).text);
  if (verdict.too_short)
    g_string_append_printf(text, " its lifetime of %s is under the threshold of %g s",
                           time_in_words(1000 * mean_lifetime_seconds(&nearest)).text,
                           rule.lifetime);
  if (verdict.too_busy)
    g_string_append_printf(text, "%s its access density of %.3g is not under the threshold of %g",
                           verdict.too_short ? ", and" : "", mean_lifetime_density(&nearest),
                           rule.density);
  return g_string_free(g_string_append_c(text, '.'), FALSE);
}

static void clear_finding(void *finding) { g_free(((struct finding *)finding)->text); }

static GArray *examine(GArray *findings, const struct analysis *analysis, const char *kind,
                       examiner *examine_site, enum metric weight, size_t limit) {
  if (!findings) {
    findings = g_array_new(FALSE, FALSE, sizeof(struct finding));
    g_array_set_clear_func(findings, clear_finding);
  }
  if (analysis->options->grouping >= BY_THREAD)
    return findings;
  g_autoptr(GPtrArray) ranking = rank_sites(analysis, weight, 0);
  for (size_t index = 0, found = 0; index < ranking->len && (!limit || found < limit); index++) {
    struct finding finding = {kind, ranking->pdata[index],
                              examine_site(analysis, ranking->pdata[index])};
    if (finding.text)
      g_array_append_val(findings, finding), found++;
  }
  return findings;
}

GArray *find_hidden_pools(const struct analysis *analysis) {
  return examine(NULL, analysis, "interpreter_pools", examine_interpreter, METRIC_MAPPED, 1);
}

GArray *find_findings(const struct analysis *analysis, size_t limit) {
  GArray *findings = find_hidden_pools(analysis);
  g_autoptr(GPtrArray) pinning = rank_pinning_sites(analysis, limit);
  for (size_t index = 0; analysis->options->grouping < BY_THREAD && index < pinning->len; index++) {
    const struct finding finding = {"fragmentation", pinning->pdata[index],
                                    describe_pinning(analysis, pinning->pdata[index])};
    g_array_append_val(findings, finding);
  }
  examine(findings, analysis, "regrown", examine_regrown, METRIC_BYTES, limit);
  if (metric_is_in(analysis->profile, METRIC_ACCESSES, NULL))
    examine(findings, analysis, "untouched", examine_untouched, usual_metric(analysis->profile),
            limit);
  if (metric_is_in(analysis->profile, METRIC_READS, NULL)) {
    examine(findings, analysis, "never_read", examine_unread, METRIC_BYTES, limit);
    examine(findings, analysis, "barely_touched", examine_barely_touched, METRIC_BYTES, limit);
  }
  if (metric_is_in(analysis->profile, METRIC_COLD, NULL) && total_hints(analysis).has_hints) {
    examine(findings, analysis, "hinted_cold_but_hot", examine_wrongly_cold, METRIC_ACCESSES,
            limit);
    examine(findings, analysis, "cold_without_hint", examine_missed_cold, METRIC_COLD, limit);
  }
  return examine(findings, analysis, "hot_ranges", examine_hot_ranges, METRIC_ACCESSES, limit);
}

GArray *find_near_misses(const struct analysis *analysis, size_t limit) {
  return examine(NULL, analysis, "nearly_cold", examine_near_miss, METRIC_BYTES, limit);
}

GArray *find_unhintable(const struct analysis *analysis, size_t limit) {
  return examine(NULL, analysis, "cannot_be_hinted", examine_unhintable, METRIC_COLD, limit);
}
