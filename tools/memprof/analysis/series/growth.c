#include "analysis/series/growth.h"

#include "analysis/sites/scope_view.h"
#include "base/compiler.h"
#include "profile/pools.h"
#include "profile/reader.h"

// A site that rose by less than a page over the whole series has cost no memory to speak of.
enum { LEAST_RISE = 4096 };

struct gathering {
  const struct analysis *analysis;
  GHashTable *numbers; // From a stack's key to its number, plus 1.
  GArray *snapshots;
};

// Copies the RSS sample that was taken for the snapshot, which is the profile's last. If that is
// much older than the snapshot, the process could no longer be read.
static void take_rss_sample(struct snapshot *snapshot, const struct profile *profile) {
  const GArray *samples = profile->resident.rss_samples;
  if (!samples->len)
    return;
  snapshot->rss_sample = g_array_index(samples, struct memprof_picture, samples->len - 1);
  snapshot->has_rss_sample =
      mp_excess(snapshot->time, snapshot->rss_sample.time) <= MAX(snapshot->time / 10, 10000);
}

// Reads one raw profile as the analysis's was read, and keeps what each stack has live.
static bool gather(void *context, const struct raw_parts *parts, size_t file, GError **error) {
  struct gathering *self = context;
  (void)file;
  g_autoptr(owned_profile) profile = profile_new();
  profile->options = self->analysis->profile->options;
  profile->options.drops_live_at_exec = false;
  const bool is_read = profile_read_one(profile, parts, error);
  if (!is_read || !profile->processes->len)
    return is_read;
  const struct memprof_run run = profile->run;
  const struct memprof_run *own = &profile_process(profile, 0)->run;
  struct snapshot snapshot = {own->identity ?: own->process_id, own->process_id, run.duration,
                              .stacks = NULL};
  take_rss_sample(&snapshot, profile);
  const char *pool = self->analysis->profile->pool_name;
  if (pool && !(profile = profile_turn_to_pool(profile, pool, NULL)))
    return true;
  snapshot.has_idle = metric_is_in(profile, METRIC_IDLE);
  g_autofree uint64_t *keys = profile_stack_keys(profile);
  if (run.flags & MEMPROF_RUN_UNFINISHED && run.process_count == 1) {
    snapshot.stacks = g_array_new(FALSE, FALSE, sizeof(struct live_stack));
    snapshot.mappings = g_array_new(FALSE, FALSE, sizeof(struct live_stack));
  }
  for (size_t index = 0; snapshot.stacks && index < profile->stacks->len; index++) {
    const uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(self->numbers, &keys[index]));
    const struct live_stack live = {number - 1, MEASURE(profile, index, figures.live_bytes)};
    if (number && live.bytes)
      g_array_append_val(snapshot.stacks, live);
    const struct live_stack mapped = {number - 1, MEASURE(profile, index, resident.mapped_at_dump)};
    if (number && mapped.bytes)
      g_array_append_val(snapshot.mappings, mapped);
    if (number && !self->analysis->stack_roles[number - 1].is_kept)
      idle_figures_add(&snapshot.idle, idle_of_stack(&profile->idle, (uint32_t)index));
  }
  if (snapshot.stacks)
    g_array_append_val(self->snapshots, snapshot);
  return true;
}

static int by_process_and_time(const void *left, const void *right) {
  const struct snapshot *first = left, *second = right;
  return COMPARE(first->identity, second->identity) ?: COMPARE(first->time, second->time);
}

static void clear_snapshot(void *snapshot) {
  g_array_unref(((struct snapshot *)snapshot)->stacks);
  g_array_unref(((struct snapshot *)snapshot)->mappings);
}

static const GArray *stacks_of(const struct snapshot *snapshot, bool is_mapped) {
  return is_mapped ? snapshot->mappings : snapshot->stacks;
}

// Gives each new growing site the stack that rose most after the first third of the series.
static void choose_stacks(GArray *sites, size_t first_new, const struct analysis *analysis,
                          const struct snapshot *snapshots, size_t count, bool is_mapped) {
  g_autofree double *rises = g_new0(double, analysis->profile->stacks->len + 1);
  const struct snapshot *early = snapshots, *last = &snapshots[count - 1];
  while (early[1].time < snapshots->time + (last->time - snapshots->time) / 3)
    early++;
  FOR_EACH_IN(stacks_of(early, is_mapped), live_stack, live) {
    rises[live->number] -= (double)live->bytes;
  }
  FOR_EACH_IN(stacks_of(last, is_mapped), live_stack, live) {
    rises[live->number] += (double)live->bytes;
  }
  for (size_t index = first_new; index < sites->len; index++) {
    struct growing_site *growing = &g_array_index(sites, struct growing_site, index);
    FOR_EACH_STACK_OF(stack, analysis, growing->site) {
      growing->stack = rises[stack] > rises[growing->stack] ? stack : growing->stack;
    }
  }
}

// Adds the sites whose blocks, or whose mappings, grow over the series.
static void add_sites(struct growth *self, const struct analysis *analysis,
                      const struct series *series, bool is_mapped) {
  const size_t count = series->times->len;
  g_autofree uint64_t **sizes = g_new0(uint64_t *, analysis->sites->len + 1); // By site.
  for (size_t index = 0; index < count; index++) {
    FOR_EACH_IN(stacks_of(&series->snapshots[index], is_mapped), live_stack, live) {
      uint32_t sites[SCOPE_PATH_LIMIT];
      for (size_t left = sites_of_stack(analysis, live->number, sites); left--;) {
        uint64_t **size = &sizes[sites[left]];
        *size = *size ?: g_new0(uint64_t, count);
        add_to(&(*size)[index], live->bytes);
      }
    }
  }
  const size_t first_new = self->sites->len;
  for (size_t number = 0; number < analysis->sites->len; number++) {
    const struct site *site = analysis_site(analysis, number);
    struct growing_site growing = {site,          series,          site->first_stack,
                                   sizes[number], {TREND_NONE, 0}, is_mapped};
    if (growing.sizes)
      growing.trend = trend_of((const uint64_t *)series->times->data, growing.sizes, count,
                               is_mapped ? 0 : analysis->profile->run.sample_interval);
    if (growing.trend.kind &&
        growing.trend.rate / (3600 * 1000) * (double)series_length(series) >= LEAST_RISE)
      g_array_append_val(self->sites, growing);
    else
      g_free(growing.sizes);
  }
  choose_stacks(self->sites, first_new, analysis, series->snapshots, count, is_mapped);
}

static void add_series(struct growth *self, const struct analysis *analysis,
                       const struct snapshot *snapshots, size_t count) {
  struct series *series = g_new(struct series, 1);
  *series = (struct series){snapshots->process_id, g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                            snapshots, NULL};
  g_ptr_array_add(self->series, series);
  g_autofree const struct memprof_picture **rss_samples =
      g_new(const struct memprof_picture *, count);
  bool has_rss = !analysis->profile->pool_name && !has_filters(analysis->options);
  for (size_t index = 0; index < count; index++) {
    g_array_append_val(series->times, snapshots[index].time);
    rss_samples[index] = &snapshots[index].rss_sample;
    has_rss &= snapshots[index].has_rss_sample;
  }
  if (has_rss)
    series->rss = find_rss_growth((const uint64_t *)series->times->data, rss_samples, count,
                                  analysis->profile->run.sample_interval);
  add_sites(self, analysis, series, false);
  add_sites(self, analysis, series, true);
}

static int most_worrying_first(const void *left, const void *right) {
  const struct trend first = ((const struct growing_site *)left)->trend,
                     second = ((const struct growing_site *)right)->trend;
  return COMPARE(second.kind, first.kind) ?: COMPARE(second.rate, first.rate);
}

static void free_series(void *series) {
  g_array_unref(((struct series *)series)->times);
  rss_growth_free(((struct series *)series)->rss);
  g_free(series);
}

static void clear_site(void *site) { g_free(((struct growing_site *)site)->sizes); }

static int longer_first(const void *left, const void *right) {
  const uint64_t first = series_length(*(const struct series *const *)left),
                 second = series_length(*(const struct series *const *)right);
  return (first < second) - (first > second);
}

static void measure_rise(struct growth *self) {
  const struct series *series = self->series->pdata[0];
  const size_t last = series->times->len - 1;
  FOR_EACH_IN(self->sites, growing_site, growing) {
    if (growing->series == series)
      add_to(&self->rise, mp_excess(growing->sizes[last], growing->sizes[0]));
  }
}

// Removes duplicates, which have the same process and time. `snapshots` is sorted.
static void drop_copies(GArray *snapshots) {
  for (guint index = snapshots->len; index-- > 1;)
    if (!by_process_and_time(&g_array_index(snapshots, struct snapshot, index - 1),
                             &g_array_index(snapshots, struct snapshot, index)))
      g_array_remove_index(snapshots, index);
}

struct growth *find_growth(const struct inputs *inputs, const struct analysis *analysis,
                           GError **error) {
  g_autofree uint64_t *keys = profile_stack_keys(analysis->profile);
  g_autoptr(GHashTable) numbers = g_hash_table_new(g_int64_hash, g_int64_equal);
  g_autoptr(GArray) snapshots = g_array_new(FALSE, FALSE, sizeof(struct snapshot));
  g_array_set_clear_func(snapshots, clear_snapshot);
  FOR_EACH_STACK(stack, analysis) {
    if (!label_of_stack(analysis->profile, stack)) // Only the last snapshot has the older blocks.
      g_hash_table_insert(numbers, &keys[stack], GUINT_TO_POINTER(stack + 1));
  }
  if (!inputs_visit(inputs, gather, &(struct gathering){analysis, numbers, snapshots}, error))
    return NULL;
  g_array_sort(snapshots, by_process_and_time);
  drop_copies(snapshots);
  g_autoptr(owned_growth) self = g_new(struct growth, 1);
  *self = (struct growth){g_array_ref(snapshots), g_ptr_array_new_with_free_func(free_series),
                          .sites = g_array_new(FALSE, FALSE, sizeof(struct growing_site))};
  g_array_set_clear_func(self->sites, clear_site);
  const struct snapshot *list = (const struct snapshot *)snapshots->data;
  for (size_t first = 0, end = 0; first < snapshots->len; first = end) {
    while (end < snapshots->len && list[end].identity == list[first].identity)
      end++;
    if (end - first >= TREND_LEAST_POINTS)
      add_series(self, analysis, list + first, end - first);
  }
  g_array_sort(self->sites, most_worrying_first);
  g_ptr_array_sort(self->series, longer_first);
  if (self->series->len)
    measure_rise(self);
  return self->series->len
             ? g_steal_pointer(&self)
             : FAILURE_WITH(
                   NULL, error,
                   "%s: growth takes at least %d snapshots of one process; record them with "
                   "--every, or the option keep_dumps=1, and give their folder",
                   inputs->name, TREND_LEAST_POINTS);
}

void growth_free(struct growth *self) {
  g_array_unref(self->sites);
  g_array_unref(self->snapshots);
  g_ptr_array_unref(self->series);
  g_free(self);
}
