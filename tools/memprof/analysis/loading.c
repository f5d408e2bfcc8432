// Builds an analysis: sums the inputs, names their frames, and runs each step in order.

#include "analysis/graph/losses.h"
#include "analysis/graph/retention.h"
#include "analysis/parts.h"
#include "analysis/series/growth.h"
#include "analysis/sites/container_check.h"
#include "analysis/sites/grouping.h"
#include "analysis/sites/scope_view.h"
#include "analysis/sites/wrappers.h"
#include "profile/pools.h"

static struct analysis *analysis_new(struct profile *profile, const struct view_options *options) {
  struct analysis *self = g_new(struct analysis, 1);
  *self = (struct analysis){.profile = profile,
                            .options = options,
                            .symbols.profile = profile,
                            .sites = g_array_new(FALSE, FALSE, sizeof(struct site)),
                            .wrappers = g_ptr_array_new(),
                            .pools = g_ptr_array_new(),
                            .large_totals = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                            .duration = profile->run.duration};
  for (size_t number = 0; number < profile->stacks->len; number++)
    self->duration = MAX(self->duration, MEASURE(profile, number, mib.max_lifetime));
  return self;
}

// Keeping threads or processes apart multiplies the stacks, so it is done only where it is shown.
static struct sum_options sum_options_for(const struct view_options *options) {
  return (struct sum_options){
      asks_for_threads(options) || options->is_broken_down,
      options->grouping == BY_PROCESS || options->keeps_all_processes_apart ? PROCESSES_APART
      : options->is_broken_down                                             ? PROCESSES_APART_IF_FEW
                                                                            : PROCESSES_JOINED,
      options->processes, options->drops_live_at_exec,
      .keeps_scopes_apart =
          asks_for_scopes(options) || options->keeps_scopes_apart || options->is_broken_down};
}

static bool lacks_threads(const struct profile *profile, const struct view_options *options) {
  return asks_for_threads(options) && !profile->thread_names->len;
}

// Begins the analyses of the pools that are wanted, and names the frames of all the heaps at once.
static bool name_heaps(struct analysis *self, GError **error) {
  const GPtrArray *pools = self->profile->pools;
  g_autoptr(GPtrArray) symbols = g_ptr_array_new();
  g_ptr_array_add(symbols, &self->symbols);
  for (size_t index = 0; index < MIN(pools->len, self->options->pool_limit); index++) {
    if (lacks_threads(pools->pdata[index], self->options) || self->options->scopes)
      continue;
    pool_inherit(pools->pdata[index], self->profile);
    struct analysis *pool = analysis_new(pools->pdata[index], self->options);
    g_ptr_array_add(self->pools, pool);
    g_ptr_array_add(symbols, &pool->symbols);
  }
  return symbols_resolve((struct symbols **)symbols->pdata, symbols->len, &self->options->places,
                         error);
}

// Gives the stacks their types and sizes. It follows the naming, which finds the types of frames.
static void label_stacks(struct analysis *self) {
  const uint32_t frame_count = self->profile->frames->len;
  self->labels = labels_of_stacks(self->profile);
  check_containers(self);
  for (size_t index = 0; index < self->pools->len; index++) {
    struct analysis *pool = self->pools->pdata[index];
    pool->labels = labels_of_stacks(pool->profile);
  }
  if (!self->options->label_frames)
    return;
  profile_add_label_frames(self->profile, self->labels, self->options->label_frames == BY_TYPE);
  symbols_add_labels(&self->symbols, frame_count);
}

// Finds the wrappers of all processes, so that --process does not change the names of sites.
// `options` has no --process. Returns NULL if they cannot be summed, which is no error: the chosen
// ones may be.
static struct analysis *analyse_wrappers(const struct inputs *inputs,
                                         const struct view_options *options,
                                         const struct analysis *earlier) {
  struct profile *profile = inputs_sum(inputs, (struct sum_options){0}, NULL);
  if (!profile ||
      (options->pool && !(profile = profile_turn_to_pool(profile, options->pool, NULL))))
    return NULL;
  g_autoptr(owned_analysis) self = analysis_new(profile, options);
  if (!name_heaps(self, NULL))
    return NULL;
  give_calls_roles(self);
  find_wrappers(self, earlier, NULL);
  return g_steal_pointer(&self);
}

// Whether the analysis is to look for growth in the earlier snapshots.
static bool seeks_growth(const struct analysis *self) {
  return self->options->growth == GROWTH_REQUIRED ||
         (self->options->growth && self->profile->has_earlier_snapshots &&
          !is_unrecorded(self->profile) && !self->options->label_frames);
}

struct analysis *analysis_open(char *const *paths, const struct view_options *options,
                               const struct analysis *earlier, GError **error) {
  g_autoptr(owned_inputs) inputs = inputs_open(paths, error);
  struct profile *profile = inputs ? inputs_sum(inputs, sum_options_for(options), error) : NULL;
  if (profile && options->pool && !(profile = profile_turn_to_pool(profile, options->pool, error)))
    g_prefix_error(error, "%s: ", paths[0]);
  if (!profile)
    return NULL;
  g_autoptr(owned_analysis) self = analysis_new(profile, options);
  if (!open_scope_view(self, error))
    return g_prefix_error(error, "%s: ", paths[0]), NULL;
  if (options->growth == GROWTH_REQUIRED && is_unrecorded(profile))
    return FAILURE_WITH(NULL, error,
                        "%s: growth takes a recording; `memprof diff` compares two inspections",
                        paths[0]);
  const struct view_options for_all = {.places = options->places,
                                       .skipped = options->skipped,
                                       .skips_wrappers = true,
                                       .pool = options->pool};
  g_autoptr(owned_analysis) whole = options->processes && options->skips_wrappers
                                        ? analyse_wrappers(inputs, &for_all, earlier)
                                        : NULL;
  if (seeks_growth(self) || options->audience == FOR_HTML)
    self->inputs = g_steal_pointer(&inputs);
  g_clear_pointer(&inputs, inputs_free); // Before debug information takes memory too.
  if (asks_for_threads(options) && is_unrecorded(profile))
    return FAILURE_WITH(NULL, error, "%s: an inspection cannot tell which thread allocated a block",
                        paths[0]);
  if (lacks_threads(profile, options))
    return FAILURE_WITH(NULL, error, "%s: the profile does not name its threads; record it again",
                        paths[0]);
  if (!name_heaps(self, error))
    return NULL;
  label_stacks(self);
  give_calls_roles(self);
  find_wrappers(self, earlier, whole);
  return g_steal_pointer(&self);
}

bool analysis_finish(struct analysis *self, const struct analysis *later, GError **error) {
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    self->summed_metrics |=
        (unsigned)(metric_adds_up(metric) && metric_is_in(self->profile, metric)) << metric;
  adopt_wrappers(self, later);
  find_losses(self);
  group_stacks(self);
  add_outer_scopes(self);
  list_wrappers(self);
  find_retention(self);
  add_outer_retention(self);
  if (self->options->audience != FOR_A_GATE && metric_is_in(self->profile, METRIC_READS))
    self->uncounted_code = find_uncounted_code(self->profile, &self->options->places);
  for (size_t index = 0; index < self->pools->len; index++) {
    give_calls_roles(self->pools->pdata[index]);
    find_wrappers(self->pools->pdata[index], index ? self->pools->pdata[index - 1] : self, NULL);
    analysis_finish(self->pools->pdata[index], NULL, NULL);
    if (seeks_growth(self))
      ((struct analysis *)self->pools->pdata[index])->growth =
          find_growth(self->inputs, self->pools->pdata[index], NULL);
  }
  const bool is_required = self->options->growth == GROWTH_REQUIRED;
  if (self->inputs && seeks_growth(self))
    self->growth = find_growth(self->inputs, self, is_required ? error : NULL);
  if (self->options->audience != FOR_HTML) // That report goes on to analyse parts of the inputs.
    g_clear_pointer(&self->inputs, inputs_free);
  return self->growth || !is_required;
}

struct analysis *analysis_load(char *const *paths, const struct view_options *options,
                               const struct analysis *earlier, GError **error) {
  g_autoptr(owned_analysis) self = analysis_open(paths, options, earlier, error);
  return self && analysis_finish(self, NULL, error) ? g_steal_pointer(&self) : NULL;
}

struct analysis *analysis_of_part(struct inputs *inputs, const struct analysis *whole,
                                  const struct view_options *options) {
  struct profile *profile = inputs_sum(inputs, sum_options_for(options), NULL);
  if (!profile ||
      (options->pool && !(profile = profile_turn_to_pool(profile, options->pool, NULL))))
    return NULL;
  g_hash_table_unref(profile->symbol_table);
  profile->symbol_table = g_hash_table_ref(whole->profile->symbol_table);
  g_autoptr(owned_analysis) self = analysis_new(profile, options);
  if (!open_scope_view(self, NULL) || lacks_threads(profile, options) || !name_heaps(self, NULL))
    return NULL;
  label_stacks(self);
  give_calls_roles(self);
  if (options->skips_wrappers)
    self->known_wrappers = g_hash_table_new(NULL, NULL);
  analysis_finish(self, whole, NULL);
  if (seeks_growth(self))
    self->growth = find_growth(inputs, self, NULL);
  return g_steal_pointer(&self);
}

void analysis_free(struct analysis *self) {
  for (size_t index = 0; index < self->pools->len; index++) {
    ((struct analysis *)self->pools->pdata[index])->profile = NULL; // Our profile owns its pools.
    analysis_free(self->pools->pdata[index]);
  }
  g_ptr_array_unref(self->pools);
  profile_free(self->profile);
  symbols_clear(&self->symbols);
  g_clear_pointer(&self->inputs, inputs_free);
  g_clear_pointer(&self->growth, growth_free);
  g_clear_pointer(&self->known_wrappers, g_hash_table_unref);
  g_clear_pointer(&self->unused_binaries, g_ptr_array_unref);
  g_free(self->suppression_matched);
  g_clear_pointer(&self->scope_view, scope_view_free);
  g_free(self->call_roles);
  g_free(self->stack_roles);
  g_free(self->losses);
  g_free(self->labels);
  g_free(self->retained);
  g_array_unref(self->sites);
  g_ptr_array_unref(self->wrappers);
  g_hash_table_unref(self->large_totals);
  g_free(self);
}
