#include "analysis/analysis.h"

#include "analysis/graph/losses.h"
#include "analysis/graph/retention.h"
#include "analysis/notes.h"
#include "analysis/resident.h"
#include "analysis/sites/patterns.h"
#include "analysis/sites/wrappers.h"
#include "base/compiler.h"
#include "profile/inputs.h"
#include "profile/pools.h"
#include "profile/processes.h"
#include "profile/resident.h"
#include "support/text.h"

enum { FILTER_FUNCTION = 1, FILTER_FILE = 2, FILTER_MODULE = 4 };

static bool any_pattern(char **patterns, const char *text) {
  for (; patterns && *patterns; patterns++)
    if (pattern_matches(*patterns, text))
      return true;
  return false;
}

static bool any_function(char **patterns, const struct call *call) {
  for (; patterns && *patterns; patterns++)
    if (function_matches(*patterns, call))
      return true;
  return false;
}

struct place_query {
  const struct analysis *analysis;
  const GArray *first_calls;
  const struct call *call;
};

static const char *home_of(const struct call *call) { return call->file ?: call->module; }

static bool is_place(const void *wanted, uint32_t place) {
  const struct place_query *query = wanted;
  const struct call *known =
      analysis_call(query->analysis, g_array_index(query->first_calls, uint32_t, place));
  return known->name == query->call->name && home_of(known) == home_of(query->call) &&
         known->line == query->call->line;
}

static void give_calls_roles(struct analysis *analysis) {
  const struct view_options *options = analysis->options;
  struct index places = {0};
  g_autoptr(GArray) first_calls = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  analysis->call_roles = g_new(struct call_role, analysis->symbols.calls->len);
  for (uint32_t number = 0; number < analysis->symbols.calls->len; number++) {
    const struct call *call = analysis_call(analysis, number);
    uint64_t hash = hash_add(hash_add(hash_add(0, (uintptr_t)call->name), (uintptr_t)home_of(call)),
                             (uint64_t)call->line);
    uint32_t place = index_find_or_add(&places, hash, is_place,
                                       &(struct place_query){analysis, first_calls, call});
    if (place == first_calls->len)
      g_array_append_val(first_calls, number);
    enum origin origin = origin_of(call, &analysis->symbols);
    analysis->call_roles[number] = (struct call_role){
        .place = place,
        .origin = any_function(options->skipped, call) ? ORIGIN_ALLOCATOR : origin,
        .filters_met = any_function(options->functions, call) * FILTER_FUNCTION |
                       any_pattern(options->files, call->file) * FILTER_FILE |
                       any_pattern(options->modules, call->module) * FILTER_MODULE,
        .is_in_runtime = origin <= ORIGIN_RUNTIME,
        .keeping = origin == ORIGIN_RUNTIME ? keeping_of(call) : KEEPS_NONE};
  }
  index_clear(&places);
}

// Only the calls inside the runtime libraries have a say.
static bool is_kept_on_purpose(const struct analysis *analysis, uint32_t number) {
  const struct profile *profile = analysis->profile;
  bool is_kept = false, is_innermost = true;
  FOR_EACH_CALL(call, analysis, profile_stack(profile, number)) {
    struct call_role role = analysis->call_roles[call];
    if (!role.is_in_runtime)
      return is_kept;
    if (role.keeping == KEEPS_FOR_THREADS)
      return !MEASURE(profile, number, figures.most_unjoined_threads);
    is_kept |= role.keeping == KEEPS_ANY ||
               (role.keeping == KEEPS_WHAT_IT_LOADS && !is_innermost) ||
               (role.keeping == KEEPS_A_FEW &&
                MEASURE(profile, number, figures.most_live_blocks) <= FEW_BLOCKS);
    is_innermost &= role.origin == ORIGIN_ALLOCATOR;
  }
  return is_kept;
}

// Returns the innermost of the most suitable calls, or NONE if the stack has none.
static uint32_t choose_call(const struct analysis *analysis, const struct stack *stack,
                            bool *passes) {
  const struct view_options *options = analysis->options;
  unsigned unmet = !!options->functions * FILTER_FUNCTION | !!options->files * FILTER_FILE |
                   !!options->modules * FILTER_MODULE;
  uint32_t chosen = NONE;
  int best = -1;
  FOR_EACH_CALL(call, analysis, stack) {
    struct call_role role = analysis->call_roles[call];
    unmet &= ~(unsigned)role.filters_met;
    if (role.origin > best) {
      best = role.origin;
      chosen = call;
    }
    if (best == ORIGIN_USER && !unmet)
      return *passes = true, chosen;
  }
  *passes = !unmet && chosen != NONE;
  return chosen;
}

uint64_t stack_value(const struct analysis *analysis, uint32_t number, enum metric metric) {
  const struct profile *profile = analysis->profile;
  switch (metric) {
  case METRIC_PEAK:
    return MEASURE(profile, number, figures.peak_bytes);
  case METRIC_LEAKED:
    return analysis->stack_roles[number].is_kept ? 0 : MEASURE(profile, number, figures.live_bytes);
  case METRIC_ALLOCATIONS:
    return MEASURE(profile, number, mib.alloc_count);
  case METRIC_BYTES:
    return MEASURE(profile, number, mib.total_size);
  case METRIC_TEMPORARY:
    return MEASURE(profile, number, figures.temporary_blocks);
  case METRIC_ACCESSES:
    return MEASURE(profile, number, mib.total_access_count);
  case METRIC_READS:
    return MEASURE(profile, number, figures.reads);
  case METRIC_WRITES:
    return MEASURE(profile, number, figures.writes);
  case METRIC_MAPPED:
    return MEASURE(profile, number, resident.mapped);
  case METRIC_LOST:
    return losses_of(analysis, number).lost;
  case METRIC_RETAINED:
    return analysis->retained ? analysis->retained[number] : 0;
  default:
    return analysis->stack_roles[number].is_cold && !analysis->stack_roles[number].is_kept
               ? MEASURE(profile, number, mib.total_size)
               : 0;
  }
}

static void add_values(uint64_t *values, const struct analysis *analysis, uint32_t stack) {
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    if (analysis->summed_metrics >> metric & 1)
      add_to(&values[metric], stack_value(analysis, stack, metric));
}

static void add_to_totals(struct totals *totals, const struct analysis *analysis, uint32_t number) {
  const struct measures own = stack_measures(analysis->profile, number);
  measures_add(&totals->sum, &own.mib, &own.figures);
  measures_merge_resident(&totals->sum, own.resident, own.mapping_name);
  add_values(totals->values, analysis, number);
  bool is_kept = analysis->stack_roles[number].is_kept;
  add_to(is_kept ? &totals->kept_blocks : &totals->leaked_blocks, own.figures.live_blocks);
  add_to(&totals->kept_bytes, is_kept ? own.figures.live_bytes : 0);
  const struct losses losses = losses_of(analysis, number);
#define ADD_LOSS(name) add_to(&totals->losses.name, losses.name);
  LOSS_FIGURES(ADD_LOSS)
  if (!is_kept) {
    add_to(&totals->reachable, mp_excess(own.figures.live_bytes, losses.lost + losses.suppressed));
    add_to(&totals->reachable_blocks,
           mp_excess(own.figures.live_blocks, losses.lost_blocks + losses.suppressed_blocks));
  }
  if (own.figures.flags & MEMPROF_STACK_TOO_DEEP)
    add_to(&totals->too_deep_allocations, own.mib.alloc_count);
  if (own.figures.flags & MEMPROF_STACK_BROKEN)
    add_to(&totals->broken_allocations, own.mib.alloc_count);
  if (own.figures.flags & MEMPROF_STACK_TOO_MANY)
    add_to(&totals->too_many_allocations, own.mib.alloc_count);
}

static const char *thread_of(const struct profile *profile, uint32_t stack) {
  return profile_thread_name(profile, profile_stack(profile, stack)->thread_name)
             ?: MEMPROF_OTHER_THREADS;
}

const struct process *site_process(const struct analysis *analysis, const struct site *site) {
  return analysis->options->grouping == BY_PROCESS
             ? process_of_stack(analysis->profile,
                                profile_stack(analysis->profile, site->first_stack))
             : NULL;
}

const char *site_label(const struct analysis *analysis, const struct site *site) {
  return analysis->options->grouping == BY_THREAD
             ? printable_interned(thread_of(analysis->profile, site->first_stack))
         : site_process(analysis, site) ? process_label(site_process(analysis, site))
                                        : NULL;
}

// The kernel cuts a long name short.
static bool names_thread(const char *pattern, const char *name) {
  enum { LONGEST_NAME = 15 };
  return g_pattern_match_simple(pattern, name) ||
         (strlen(name) == LONGEST_NAME && g_str_has_prefix(pattern, name));
}

static bool asks_for_threads(const struct view_options *options) {
  return options->threads || options->grouping == BY_THREAD;
}

static bool is_of_wanted_thread(struct analysis *analysis, uint32_t stack) {
  const char *name = thread_of(analysis->profile, stack);
  char **pattern = analysis->options->threads;
  if (asks_for_threads(analysis->options) && g_str_equal(name, MEMPROF_OTHER_THREADS))
    add_to(&analysis->unnamed_allocations, MEASURE(analysis->profile, stack, mib.alloc_count));
  while (pattern && *pattern && !names_thread(*pattern, name))
    pattern++;
  return !pattern || *pattern;
}

// The same for stacks that differ only in their thread and process.
static void *key_of_whole(const struct profile *profile, uint32_t number) {
  const struct stack *stack = profile_stack(profile, number);
  uint64_t key = stack->flags;
  for (size_t depth = 0; depth + (profile->options.processes != 0) < stack->depth; depth++)
    key = hash_add(key, profile_frames_of(profile, stack)[depth] + UINT64_C(1));
  return GSIZE_TO_POINTER(key);
}

// Where stacks are apart only to be shown so, they are judged together.
static void find_cold_stacks(struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  if (!metric_is_in(profile, METRIC_COLD, NULL))
    return;
  const bool is_joint = analysis->options->is_broken_down && !analysis->options->threads;
  g_autoptr(GHashTable) sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  for (uint32_t number = 0; is_joint && number < profile->stacks->len; number++) {
    const struct mp_mib mib = stack_mib(profile, number);
    struct mp_mib *sum = g_hash_table_lookup(sums, key_of_whole(profile, number));
    if (sum)
      mp_mib_merge(sum, &mib);
    else
      g_hash_table_insert(sums, key_of_whole(profile, number), g_memdup2(&mib, sizeof mib));
  }
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    const struct mp_mib own = stack_mib(profile, number),
                        *judged = is_joint
                                      ? g_hash_table_lookup(sums, key_of_whole(profile, number))
                                      : &own;
    analysis->stack_roles[number].is_cold =
        own.alloc_count &&
        is_cold(judge_coldness(analysis->options->cold_rule, judged, analysis->duration));
  }
}

static void group_stacks(struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  g_autofree uint32_t *site_of_place = g_new0(uint32_t, analysis->symbols.calls->len); // Plus 1.
  g_autofree uint32_t *site_of_label =
      g_new0(uint32_t, MAX(profile->thread_names->len, profile->processes->len) + 1);
  const enum grouping grouping = analysis->options->grouping;
  analysis->stack_roles = g_new0(struct stack_role, profile->stacks->len);
  find_cold_stacks(analysis);
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    struct stack_role *role = &analysis->stack_roles[number];
    bool passes;
    uint32_t call = role->call = choose_call(analysis, profile_stack(profile, number), &passes);
    role->is_kept = is_kept_on_purpose(analysis, number);
    role->site = NONE;
    if (!passes || !is_of_wanted_thread(analysis, number))
      continue;
    const struct stack *stack = profile_stack(profile, number);
    uint32_t *known =
        grouping == BY_THREAD ? &site_of_label[stack->thread_name]
        : grouping == BY_PROCESS
            ? &site_of_label[process_of_stack(profile, stack) - profile_process(profile, 0)]
            : &site_of_place[analysis->call_roles[call].place];
    if (!*known || grouping == BY_STACK) {
      g_array_append_vals(analysis->sites, (&(struct site){.call = call, .first_stack = NONE}), 1);
      *known = analysis->sites->len;
    }
    struct site *site = &g_array_index(analysis->sites, struct site, role->site = *known - 1);
    role->next = site->first_stack;
    site->first_stack = number;
    site->stack_count++;
    add_to(&site->dropped_with_all, losses_of(analysis, number).dropped);
    add_to(&site->dropped_with_all, losses_of(analysis, number).lost_with_dropped);
    add_values(site->values, analysis, number);
    add_to_totals(&analysis->totals, analysis, number);
  }
}

struct analysis *analysis_open(char *const *paths, const struct view_options *options,
                               GError **error) {
  g_autoptr(owned_analysis) result = g_new0(struct analysis, 1);
  result->options = options;
  result->sites = g_array_new(FALSE, FALSE, sizeof(struct site));
  const struct load_options loading = {
      asks_for_threads(options) || options->is_broken_down,
      options->grouping == BY_PROCESS || options->keeps_all_processes_apart ? PROCESSES_APART
      : options->is_broken_down                                             ? PROCESSES_APART_IF_FEW
                                                                            : PROCESSES_JOINED,
      options->processes, options->drops_live_at_exec};
  result->large_totals = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  result->wrappers = g_ptr_array_new();
  result->profile = profile_load(paths, loading, error);
  if (result->profile && options->pool &&
      !(result->profile = profile_turn_to_pool(result->profile, options->pool, error)))
    g_prefix_error(error, "%s: ", paths[0]);
  if (result->profile && asks_for_threads(options) && !result->profile->thread_names->len)
    return FAILURE_WITH(NULL, error, "%s: the profile does not name its threads; record it again",
                        paths[0]);
  if (!result->profile ||
      !symbols_resolve(&result->symbols, result->profile, &options->places, error))
    return NULL;
  result->duration = result->profile->run.duration;
  for (size_t number = 0; number < result->profile->stacks->len; number++)
    result->duration = MAX(result->duration, MEASURE(result->profile, number, mib.max_lifetime));
  give_calls_roles(result);
  result->notes = result->symbols.notes;
  find_wrappers(result);
  return g_steal_pointer(&result);
}

void analysis_finish(struct analysis *self) {
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    self->summed_metrics |=
        (unsigned)(metric_adds_up(metric) && metric_is_in(self->profile, metric, NULL)) << metric;
  mark_wrappers(self);
  find_losses(self);
  group_stacks(self);
  list_wrappers(self);
  find_retention(self);
  if (self->options->audience != FOR_A_GATE && metric_is_in(self->profile, METRIC_READS, NULL))
    self->uncounted_code = find_uncounted_code(self->profile, &self->options->places);
  self->is_finished = true;
  add_notes_on_figures(self);
  add_notes_on_resident(self);
}

struct analysis *analysis_load(char *const *paths, const struct view_options *options,
                               GError **error) {
  struct analysis *self = analysis_open(paths, options, error);
  if (self)
    analysis_finish(self);
  return self;
}

void analysis_free(struct analysis *self) {
  profile_free(self->profile);
  symbols_clear(&self->symbols);
  g_free(self->call_roles);
  g_free(self->stack_roles);
  g_free(self->losses);
  g_free(self->retained);
  g_array_unref(self->sites);
  g_ptr_array_unref(self->wrappers);
  g_hash_table_unref(self->large_totals);
  g_free(self);
}

void stack_calls(const struct analysis *analysis, uint32_t number, GArray *calls) {
  const struct stack *stack = profile_stack(analysis->profile, number);
  uint32_t site_call = analysis->stack_roles[number].call;
  bool inside_allocator = analysis->call_roles[site_call].origin != ORIGIN_ALLOCATOR;
  FOR_EACH_CALL(call, analysis, stack) {
    inside_allocator &= analysis->call_roles[call].origin == ORIGIN_ALLOCATOR;
    if (!inside_allocator)
      g_array_append_val(calls, call);
  }
  if (inside_allocator) // No stack is empty.
    g_array_append_val(calls, site_call);
}

struct totals site_totals(const struct analysis *analysis, const struct site *site) {
  enum { MANY_STACKS = 64 };
  const struct totals *known = g_hash_table_lookup(analysis->large_totals, site);
  if (known)
    return *known;
  struct totals totals = {0};
  FOR_EACH_STACK_OF(stack, analysis, site) { add_to_totals(&totals, analysis, stack); }
  totals.values[METRIC_RETAINED] = site->values[METRIC_RETAINED];
  if (site->stack_count >= MANY_STACKS && analysis->is_finished)
    g_hash_table_insert(analysis->large_totals, (void *)site, g_memdup2(&totals, sizeof totals));
  return totals;
}

static uint64_t weight_of(const struct analysis *analysis, const struct site *site, uint32_t stack,
                          enum metric metric) {
  const struct losses losses = losses_of(analysis, stack);
  return metric == METRIC_LOST && site->dropped_with_all
             ? saturating_add(losses.dropped, losses.lost_with_dropped)
             : stack_value(analysis, stack, metric);
}

uint32_t heaviest_stack(const struct analysis *analysis, const struct site *site,
                        enum metric metric) {
  uint32_t heaviest = site->first_stack;
  uint64_t most = 0;
  FOR_EACH_STACK_OF(stack, analysis, site) {
    const uint64_t weight = weight_of(analysis, site, stack, metric);
    if (weight >= most)
      heaviest = stack, most = weight;
  }
  return heaviest;
}

GArray *site_histogram(const struct analysis *analysis, const struct site *site) {
  GArray *sum = g_array_new(FALSE, TRUE, sizeof(uint64_t));
  FOR_EACH_STACK_OF(number, analysis, site) {
    const struct stack *stack = profile_stack(analysis->profile, number);
    if ((stack->has_shared_buckets && asks_for_threads(analysis->options)) ||
        !metric_is_in(analysis->profile, METRIC_ACCESSES, NULL))
      return g_array_set_size(sum, 0);
    g_array_set_size(sum, MAX(sum->len, stack->bucket_count));
    for (size_t bucket = 0; bucket < stack->bucket_count; bucket++)
      add_to(&g_array_index(sum, uint64_t, bucket), stack->buckets[bucket]);
  }
  return sum;
}

struct ranking {
  const struct analysis *analysis;
  enum metric metric;
};

// Of equals, the user's own code comes first.
static int higher_first(const void *left, const void *right, void *context) {
  const struct ranking *ranking = context;
  const struct site *first = *(const struct site *const *)left,
                    *second = *(const struct site *const *)right;
  const uint64_t values[] = {first->values[ranking->metric], second->values[ranking->metric]};
  const struct call_role *roles = ranking->analysis->call_roles;
  if (ranking->metric == METRIC_LOST && first->dropped_with_all != second->dropped_with_all)
    return first->dropped_with_all < second->dropped_with_all ? 1 : -1;
  return (values[0] < values[1]) - (values[0] > values[1])
             ?: roles[second->call].origin - roles[first->call].origin;
}

GPtrArray *rank_sites(const struct analysis *analysis, enum metric metric, size_t limit) {
  GPtrArray *ranking = g_ptr_array_new();
  for (size_t number = 0; number < analysis->sites->len; number++)
    if (analysis_site(analysis, number)->values[metric])
      g_ptr_array_add(ranking, (void *)analysis_site(analysis, number));
  g_ptr_array_sort_with_data(ranking, higher_first, &(struct ranking){analysis, metric});
  if (limit && ranking->len > limit)
    g_ptr_array_set_size(ranking, (int)limit);
  return ranking;
}
