#include "analysis/sites/findings.h"

#include "analysis/sites/hints.h"
#include "analysis/sites/layouts.h"
#include "analysis/sites/waste.h"
#include "base/compiler.h"
#include "format/raw_writer.h"
#include "profile/resident.h"

#include <limits.h>

// The thresholds keep findings to what is large and regular enough to be worth a change of code.
enum {
  LEAST_UNTOUCHED_BYTES = 1024,
  LEAST_PARTLY_TOUCHED = 256, // Mean block size; far above what one access marks as touched.
  TOUCHED_DIVISOR = 4,
  LEAST_REGROWTHS = 8,
  LEAST_REGROWN_BYTES = 4096,
  LEAST_HISTOGRAM_ACCESSES = 100,
  HOT_PERCENT = 90,
};

// Under half a percent of the total is not worth a finding.
static bool matters(const struct analysis *analysis, enum metric metric, uint64_t amount) {
  return amount >= analysis->totals.values[metric] / 200;
}

// Whether instrumented code is what uses the stack's blocks. libc's accesses to its own blocks are
// not counted.
static bool has_counted_accesses(const struct analysis *analysis, const struct site *site,
                                 uint32_t stack) {
  g_autoptr(GArray) calls = stack_calls(analysis, stack);
  const struct call *allocating = analysis_call(analysis, g_array_index(calls, uint32_t, 0));
  return g_str_has_prefix(allocating->name, "std::") ||
         (allocating->module == analysis_call(analysis, site->call)->module &&
          analysis->call_roles[site->call].origin >= ORIGIN_USER);
}

static bool examine_untouched(const struct analysis *analysis, const struct site *site,
                              struct finding *finding) {
  enum metric held = usual_metric(analysis->profile);
  uint64_t least = MAX(LEAST_UNTOUCHED_BYTES, analysis->totals.values[held] / 100), bytes = 0;
  if (site->values[METRIC_ACCESSES] || site->values[held] < least)
    return false;
  FOR_EACH_STACK_OF(stack, analysis, site) {
    if (has_counted_accesses(analysis, site, stack))
      add_to(&bytes, stack_value(analysis, stack, held));
  }
  finding->bytes = bytes;
  return bytes >= least;
}

// Whether uninstrumented code could have accessed most of the bytes of the stack's blocks.
static bool has_uncounted_accesses(const struct analysis *analysis, uint32_t number) {
  const uint64_t mean_size = MEASURE(analysis->profile, number, mib.total_size) /
                             MAX(MEASURE(analysis->profile, number, mib.alloc_count), 1);
  return analysis->uncounted_code.reach == REACHES_ANY_BLOCK ||
         (analysis->uncounted_code.reach == REACHES_SMALL_OBJECTS && mean_size <= PATH_MAX);
}

// Whether every access to the stack's blocks was counted, and is known to be a read or a write.
static bool is_split(const struct analysis *analysis, const struct site *site, uint32_t number) {
  const struct profile *profile = analysis->profile;
  return MEASURE(profile, number, mib.total_access_count) &&
         MEASURE(profile, number, figures.reads) + MEASURE(profile, number, figures.writes) >=
             MEASURE(profile, number, mib.total_access_count) &&
         has_counted_accesses(analysis, site, number) && !has_uncounted_accesses(analysis, number);
}

// Takes the figures of `sum`, and returns whether they are large enough to report.
static bool take_if_large(const struct analysis *analysis, const struct measures *sum,
                          struct finding *finding) {
  const uint64_t bytes = finding->bytes = sum->mib.total_size, peak = sum->figures.peak_bytes;
  finding->blocks = sum->mib.alloc_count;
  finding->touched_bytes = sum->figures.touched_bytes;
  return bytes >= LEAST_UNTOUCHED_BYTES &&
         (matters(analysis, METRIC_BYTES, bytes) || (peak && matters(analysis, METRIC_PEAK, peak)));
}

static void add_stack(struct measures *sum, const struct profile *profile, uint32_t number) {
  const struct measures own = stack_measures(profile, number);
  measures_add(sum, &own.mib, &own.figures);
}

static bool examine_unread(const struct analysis *analysis, const struct site *site,
                           struct finding *finding) {
  const struct profile *profile = analysis->profile;
  struct measures sum = {.mapping_name = NULL};
  FOR_EACH_STACK_OF(number, analysis, site) {
    if (!MEASURE(profile, number, figures.reads) && is_split(analysis, site, number))
      add_stack(&sum, profile, number);
  }
  return take_if_large(analysis, &sum, finding);
}

// Regrown blocks are left out, since the bytes that realloc copies do not count as touched.
static bool examine_barely_touched(const struct analysis *analysis, const struct site *site,
                                   struct finding *finding) {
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
  return take_if_large(analysis, &sum, finding);
}

static bool examine_regrown(const struct analysis *analysis, const struct site *site,
                            struct finding *finding) {
  uint64_t regrowths = 0; // Every site is examined, and summing all its figures takes long.
  FOR_EACH_STACK_OF(stack, analysis, site) {
    add_to(&regrowths, MEASURE(analysis->profile, stack, figures.regrown_blocks));
  }
  if (regrowths < MAX(LEAST_REGROWTHS, site->values[METRIC_ALLOCATIONS] / 2))
    return false;
  struct totals totals = site_totals(analysis, site);
  const struct memprof_context *figures = &totals.sum.figures;
  if (analysis->profile->run.sample_interval || figures->regrown_bytes < LEAST_REGROWN_BYTES ||
      !(matters(analysis, METRIC_BYTES, figures->regrown_bytes) ||
        matters(analysis, METRIC_ALLOCATIONS, figures->regrown_blocks)))
    return false;
  finding->bytes = figures->regrown_bytes;
  finding->blocks = figures->regrown_blocks;
  finding->largest_size = totals.sum.mib.max_size;
  return true;
}

static int larger_first(const void *left, const void *right) {
  return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

// Takes the busiest buckets until they have HOT_PERCENT of the accesses, and returns the count of
// the last one taken.
static uint64_t hot_threshold(GArray *histogram, double total) {
  g_autoptr(GArray) sorted = g_array_copy(histogram);
  g_array_sort(sorted, larger_first);
  size_t taken = 0;
  for (double sum = 0; taken < sorted->len && sum * 100 < total * HOT_PERCENT; taken++)
    sum += (double)g_array_index(sorted, uint64_t, taken);
  return g_array_index(sorted, uint64_t, taken - 1);
}

// Whether most accesses go to at most half of the buckets of busiest_histogram().
static bool has_hot_ranges(const struct analysis *analysis, const struct site *site,
                           bool by_element, struct finding *finding) {
  g_autoptr(GArray) histogram = busiest_histogram(analysis, site, by_element);
  const uint64_t *buckets = (const uint64_t *)histogram->data;
  double total = 0, hot = 0;
  for (size_t bucket = 0; bucket < histogram->len; bucket++)
    total += (double)buckets[bucket];
  if (total < LEAST_HISTOGRAM_ACCESSES ||
      total < (double)analysis->totals.values[METRIC_ACCESSES] / 10000)
    return false;
  uint64_t threshold = hot_threshold(histogram, total), size = 0;
  const struct block_type *type = busiest_type(analysis, site);
  FOR_EACH_STACK_OF(stack, analysis, site) {
    if (analysis->labels[stack].type == type)
      size = MAX(size, MEASURE(analysis->profile, stack, mib.max_size));
  }
  finding->range_count = 0;
  size_t hot_buckets = 0;
  for (size_t bucket = 0; bucket < histogram->len; bucket++) {
    size_t first = bucket;
    for (; bucket < histogram->len && buckets[bucket] >= threshold; bucket++, hot_buckets++)
      hot += (double)buckets[bucket];
    if (bucket > first && finding->range_count++ < HOT_RANGES_KEPT)
      finding->ranges[finding->range_count - 1] = (struct hot_range){
          first * MEMPROF_BUCKET_BYTES, MIN(bucket * MEMPROF_BUCKET_BYTES, size) - 1};
  }
  finding->largest_size = size;
  finding->hot_threshold = threshold;
  finding->hot_percent = 100 * hot / total;
  return 2 * hot_buckets <= histogram->len;
}

// Hot fields say more than hot ranges, so they are tried first.
static bool examine_hot_ranges(const struct analysis *analysis, const struct site *site,
                               struct finding *finding) {
  if (has_hot_ranges(analysis, site, true, finding)) {
    g_autoptr(GPtrArray) names = hot_fields(analysis, site, finding->hot_threshold);
    if (names->len)
      return true;
  }
  const bool is_found = has_hot_ranges(analysis, site, false, finding);
  finding->hot_threshold = UINT64_MAX; // It names no field.
  return is_found;
}

static bool examine_near_miss(const struct analysis *analysis, const struct site *site,
                              struct finding *finding) {
  const struct cold_rule rule = analysis->options->cold_rule;
  struct mp_mib nearest = {0};
  struct cold_verdict verdict = {0};
  // Of the stacks that fail the fewest thresholds, choose the largest.
  FOR_EACH_STACK_OF(stack, analysis, site) {
    const struct mp_mib mib = stack_mib(analysis->profile, stack);
    struct cold_verdict other = judge_coldness(rule, &mib, analysis->duration);
    int fewer = (verdict.too_short + verdict.too_busy) - (other.too_short + other.too_busy);
    if (mib.alloc_count && other.is_near_miss && !analysis->stack_roles[stack].is_kept &&
        (!nearest.alloc_count || fewer > 0 || (!fewer && mib.total_size > nearest.total_size)))
      nearest = mib, verdict = other;
  }
  if (!nearest.alloc_count)
    return false;
  finding->bytes = nearest.total_size;
  finding->coldness = verdict;
  finding->lifetime = mean_lifetime_seconds(&nearest);
  finding->density = mean_lifetime_density(&nearest);
  return true;
}

static uint64_t pinned_by(const struct analysis *analysis, const struct site *site) {
  uint64_t sum = 0;
  FOR_EACH_STACK_OF(stack, analysis, site) {
    add_to(&sum, MEASURE(analysis->profile, stack, resident.pinned));
  }
  return sum;
}

static int more_pinned_first(const void *left, const void *right, void *analysis) {
  const uint64_t first = pinned_by(analysis, *(const struct site *const *)left),
                 second = pinned_by(analysis, *(const struct site *const *)right);
  return (first < second) - (first > second);
}

static GPtrArray *rank_pinning_sites(const struct analysis *analysis) {
  const uint64_t least =
      MAX(NOTABLE_RESIDENT, analysis->totals.sum.resident.pinned / NOTABLE_SHARE_DIVISOR);
  GPtrArray *ranking = g_ptr_array_new();
  for (size_t number = 0; number < analysis->sites->len; number++)
    if (pinned_by(analysis, analysis_site(analysis, number)) >= least)
      g_ptr_array_add(ranking, (void *)analysis_site(analysis, number));
  g_ptr_array_sort_with_data(ranking, more_pinned_first, (void *)analysis);
  return ranking;
}

static const struct interpreter interpreters[] = {{"python*", "Python", "PYTHONMALLOC=malloc"},
                                                  {"libpython*", "Python", "PYTHONMALLOC=malloc"},
                                                  {"php*", "PHP", "USE_ZEND_ALLOC=0"},
                                                  {"libphp*", "PHP", "USE_ZEND_ALLOC=0"}};

// The index of the interpreter whose own code called for the stack's mappings, or -1.
static int interpreter_of(const struct analysis *analysis, uint32_t number) {
  const struct stack *stack = profile_stack(analysis->profile, number);
  const struct module *module =
      stack->depth && MEASURE(analysis->profile, number, resident.mapped)
          ? profile_frame(analysis->profile, *profile_frames_of(analysis->profile, stack))->module
          : NULL;
  for (int index = 0; module && module->path && index < (int)G_N_ELEMENTS(interpreters); index++)
    if (g_pattern_match_simple(interpreters[index].module, base_name(module->path)))
      return index;
  return -1;
}

// The sites at which an interpreter has mapped memory since attaching. They cannot be ranked by
// `mapped`, which such a profile lacks.
static GPtrArray *list_interpreter_sites(const struct analysis *analysis) {
  GPtrArray *sites = g_ptr_array_new();
  FOR_EACH_STACK(stack, analysis) {
    if (interpreter_of(analysis, stack) >= 0)
      g_ptr_array_add(sites, (void *)analysis_site(analysis, analysis->stack_roles[stack].site));
  }
  return sites;
}

static bool examine_interpreter(const struct analysis *analysis, const struct site *site,
                                struct finding *finding) {
  const int index = interpreter_of(analysis, heaviest_stack(analysis, site, METRIC_MAPPED));
  uint64_t bytes = 0;
  if (index < 0)
    return false;
  FOR_EACH_STACK(stack, analysis) {
    if (interpreter_of(analysis, stack) == index)
      add_to(&bytes, stack_value(analysis, stack, METRIC_MAPPED));
  }
  finding->bytes = bytes;
  finding->interpreter = &interpreters[index];
  return bytes >= MAX(NOTABLE_RESIDENT, mp_rss_sample_total(&analysis->profile->resident.highest) /
                                            NOTABLE_SHARE_DIVISOR);
}

static bool examine_pinning(const struct analysis *analysis, const struct site *site,
                            struct finding *finding) {
  const struct memprof_resident_figures figures = site_totals(analysis, site).sum.resident;
  finding->bytes = figures.pinning_bytes;
  finding->blocks = figures.pinning_blocks;
  finding->pinned_bytes = figures.pinned;
  finding->has_trimmable_gaps =
      !strncmp(analysis->profile->run.allocator, "glibc", sizeof "glibc") &&
      figures.pinned / MAX(figures.pinning_blocks, 1) >= 4 * MP_PAGE_SIZE;
  finding->is_at_highest_rss = analysis->totals.sum.resident.pinned <=
                               analysis->profile->resident.highest.parts[MEMPROF_IN_ALLOCATOR];
  return true;
}

static const struct {
  examiner *examine;
  enum metric ranking; // The order in which sites are examined. METRIC_PEAK is usual_metric().
  enum metric needs;
  bool needs_hints;
} kinds[FINDING_KINDS] = {
    [FINDING_INTERPRETER_POOLS] = {examine_interpreter, METRIC_MAPPED, METRIC_BYTES, false},
    [FINDING_FRAGMENTATION] = {examine_pinning, METRIC_COUNT, METRIC_BYTES, false},
    [FINDING_REGROWN] = {examine_regrown, METRIC_BYTES, METRIC_BYTES, false},
    [FINDING_UNTOUCHED] = {examine_untouched, METRIC_PEAK, METRIC_ACCESSES, false},
    [FINDING_NEVER_READ] = {examine_unread, METRIC_BYTES, METRIC_READS, false},
    [FINDING_BARELY_TOUCHED] = {examine_barely_touched, METRIC_BYTES, METRIC_READS, false},
    [FINDING_HINTED_COLD_BUT_HOT] = {examine_wrongly_cold, METRIC_ACCESSES, METRIC_COLD, true},
    [FINDING_COLD_WITHOUT_HINT] = {examine_missed_cold, METRIC_COLD, METRIC_COLD, true},
    [FINDING_HOT_RANGES] = {examine_hot_ranges, METRIC_ACCESSES, METRIC_BYTES, false},
    [FINDING_NEARLY_COLD] = {examine_near_miss, METRIC_BYTES, METRIC_BYTES, false},
    [FINDING_CANNOT_BE_HINTED] = {examine_unhintable, METRIC_COLD, METRIC_BYTES, false}};

GArray *find_findings(const struct analysis *analysis, unsigned wanted, size_t limit) {
  GArray *findings = g_array_new(FALSE, FALSE, sizeof(struct finding));
  for (enum finding_kind kind = 0; kind < FINDING_KINDS && !has_labels(analysis->options); kind++) {
    if (kind == FINDING_DUPLICATES && wanted >> kind & 1)
      find_waste(analysis, limit, findings); // All five kinds, which are ranked together.
    if (!(wanted >> kind & 1) || !kinds[kind].examine ||
        !metric_is_in(analysis->profile, kinds[kind].needs) ||
        (kinds[kind].needs_hints && !total_hints(analysis).has_hints))
      continue;
    const enum metric metric =
        kinds[kind].ranking == METRIC_PEAK ? usual_metric(analysis->profile) : kinds[kind].ranking;
    g_autoptr(GPtrArray) ranking =
        kind == FINDING_FRAGMENTATION ? rank_pinning_sites(analysis)
        : kind == FINDING_INTERPRETER_POOLS && analysis->profile->run.flags & MEMPROF_RUN_ATTACHED
            ? list_interpreter_sites(analysis)
            : rank_sites(analysis, metric, 0);
    // An interpreter's finding sums all of its sites, so one is enough.
    size_t room = kind == FINDING_INTERPRETER_POOLS ? 1 : limit ?: SIZE_MAX;
    for (size_t index = 0; index < ranking->len && room; index++) {
      struct finding finding = {.kind = kind, .site = ranking->pdata[index]};
      if (kinds[kind].examine(analysis, finding.site, &finding))
        g_array_append_val(findings, finding), room--;
    }
  }
  return findings;
}
