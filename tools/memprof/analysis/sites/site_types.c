#include "analysis/sites/site_types.h"

#include "analysis/sites/scope_view.h"

static int higher_first(const void *left, const void *right, void *metric) {
  const uint64_t *first = ((const struct type_sum *)left)->values,
                 *second = ((const struct type_sum *)right)->values;
  return COMPARE(second[*(enum metric *)metric], first[*(enum metric *)metric])
             ?: COMPARE(second[METRIC_BYTES], first[METRIC_BYTES]);
}

// Adds a stack to the sum of its type, unless it only mapped memory.
static void add_stack(const struct analysis *analysis, uint32_t stack, GArray *sums,
                      struct index *index) {
  const struct block_type *type = analysis->labels[stack].type;
  if (!MEASURE(analysis->profile, stack, mib.alloc_count) &&
      !label_of_stack(analysis->profile, stack) &&
      !MEASURE(analysis->profile, stack, figures.live_blocks))
    return;
  const uint32_t number = index_intern(
      index, sums, &(struct type_sum){.name = type ? type->name : NULL}, sizeof(char *));
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    if (analysis->summed_metrics >> metric & 1)
      add_to(&g_array_index(sums, struct type_sum, number).values[metric],
             stack_value(analysis, stack, metric));
}

GArray *sum_by_type(const struct analysis *analysis, const struct site *site, enum metric metric) {
  GArray *sums = g_array_new(FALSE, FALSE, sizeof(struct type_sum));
  struct index index = {0};
  if (site && site->stack_count == 1) { // It may stand for one stack of a larger site.
    add_stack(analysis, site->first_stack, sums, &index);
  } else if (site) {
    FOR_EACH_STACK_OF(stack, analysis, site) { add_stack(analysis, stack, sums, &index); }
  } else {
    FOR_EACH_STACK(stack, analysis) { add_stack(analysis, stack, sums, &index); }
  }
  index_clear(&index);
  g_array_sort_with_data(sums, higher_first, &metric);
  return sums;
}

uint64_t typed_value(const struct analysis *analysis, enum metric metric) {
  uint64_t sum = 0;
  const GArray *shares = metric == METRIC_PEAK ? shares_of_total_peak(analysis) : NULL;
  if (shares) {
    FOR_EACH_IN(shares, scope_share, held) {
      if (analysis->stack_roles[held->stack].site != NONE && analysis->labels[held->stack].type)
        add_to(&sum, held->bytes);
    }
    return sum;
  }
  FOR_EACH_STACK(stack, analysis) {
    if (analysis->labels[stack].type)
      add_to(&sum, stack_value(analysis, stack, metric));
  }
  return sum;
}

enum metric typed_metric(const struct analysis *analysis) {
  return is_inspected(analysis->profile) ? METRIC_LEAKED : usual_metric(analysis->profile);
}

bool *stacks_of_types(const struct analysis *analysis, char *const *patterns) {
  bool *matching = g_new0(bool, analysis->profile->stacks->len + 1);
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL), wanted = g_hash_table_new(NULL, NULL);
  for (uint32_t stack = 0; stack < analysis->profile->stacks->len; stack++) {
    struct block_type *type = (struct block_type *)analysis->labels[stack].type;
    const bool is_new = g_hash_table_add(seen, type);
    for (char *const *pattern = patterns; is_new && *pattern; pattern++)
      if (block_type_matches(type, *pattern))
        g_hash_table_add(wanted, type);
    matching[stack] = g_hash_table_contains(wanted, type);
  }
  return matching;
}

bool mark_lookalikes(const struct analysis *analysis, const bool *matching, bool *marks) {
  const uint32_t count = analysis->profile->stacks->len;
  g_autoptr(GHashTable) sizes = g_hash_table_new(NULL, NULL);
  bool is_any = false;
  for (uint32_t stack = 0; stack < count; stack++) {
    const struct label label = analysis->labels[stack];
    if (matching[stack] && label.type && label.type->form != MEMPROF_FORM_ARRAY &&
        label.min_size == label.max_size)
      g_hash_table_add(sizes, GSIZE_TO_POINTER(label.min_size));
  }
  for (uint32_t stack = 0; stack < count; stack++) {
    const struct label label = analysis->labels[stack];
    if (!label.type && label.min_size == label.max_size && !analysis->stack_roles[stack].is_kept &&
        g_hash_table_contains(sizes, GSIZE_TO_POINTER(label.min_size)))
      is_any = marks[stack] = true;
  }
  return is_any;
}
