#include "analysis/analysis.h"

#include "analysis/graph/losses.h"
#include "base/compiler.h"
#include "profile/resident.h"

const struct idle_figures *stack_idle(const struct analysis *analysis, uint32_t number) {
  return idle_of_stack(&analysis->profile->idle,
                       analysis->stack_roles[number].is_kept ? NONE : number);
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
  case METRIC_IDLE:
    return stack_idle(analysis, number)->idle;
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

void count_stack(struct analysis *analysis, struct site *site, uint32_t number) {
  add_to(&site->dropped_with_all, losses_of(analysis, number).dropped);
  add_to(&site->dropped_with_all, losses_of(analysis, number).lost_with_dropped);
  add_values(site->values, analysis, number);
  add_to_totals(&analysis->totals, analysis, number);
}

GArray *stack_calls(const struct analysis *analysis, uint32_t number) {
  const struct stack *stack = profile_stack(analysis->profile, number);
  GArray *calls = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), stack->depth);
  uint32_t site_call = analysis->stack_roles[number].call;
  bool inside_allocator = analysis->call_roles[site_call].origin != ORIGIN_ALLOCATOR;
  FOR_EACH_CALL(call, analysis, stack) {
    inside_allocator &= analysis->call_roles[call].origin == ORIGIN_ALLOCATOR;
    if (!inside_allocator)
      g_array_append_val(calls, call);
  }
  if (inside_allocator) // The result must have at least one call.
    g_array_append_val(calls, site_call);
  return calls;
}

struct totals site_totals(const struct analysis *analysis, const struct site *site) {
  enum { MANY_STACKS = 64 };
  const struct totals *known = g_hash_table_lookup(analysis->large_totals, site);
  if (known)
    return *known;
  struct totals totals = {0};
  FOR_EACH_STACK_OF(stack, analysis, site) { add_to_totals(&totals, analysis, stack); }
  totals.values[METRIC_RETAINED] = site->values[METRIC_RETAINED];
  if (site->stack_count >= MANY_STACKS)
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

struct label common_label(const struct analysis *analysis, const struct site *site) {
  struct label common = analysis->labels[site->first_stack];
  bool has_size = true;
  FOR_EACH_STACK_OF(stack, analysis, site) {
    const struct label own = analysis->labels[stack];
    has_size &= label_has_size(own);
    common = (struct label){block_types_agree(common.type, own.type),
                            MIN(common.min_size, own.min_size), MAX(common.max_size, own.max_size)};
  }
  return has_size ? common : label_part(common, true);
}

GArray *site_histogram(const struct analysis *analysis, const struct site *site) {
  GArray *sum = g_array_new(FALSE, TRUE, sizeof(uint64_t));
  FOR_EACH_STACK_OF(number, analysis, site) {
    const struct stack *stack = profile_stack(analysis->profile, number);
    if ((stack->has_shared_buckets &&
         (asks_for_threads(analysis->options) || analysis->options->scopes ||
          analysis->options->grouping == BY_SCOPE)) ||
        !metric_is_in(analysis->profile, METRIC_ACCESSES))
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

// Where values are equal, the user's own code comes first.
static int higher_first(const void *left, const void *right, void *context) {
  const struct ranking *ranking = context;
  const struct site *first = *(const struct site *const *)left,
                    *second = *(const struct site *const *)right;
  const struct call_role *roles = ranking->analysis->call_roles;
  if (ranking->metric == METRIC_LOST && first->dropped_with_all != second->dropped_with_all)
    return COMPARE(second->dropped_with_all, first->dropped_with_all);
  return COMPARE(second->values[ranking->metric], first->values[ranking->metric])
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
