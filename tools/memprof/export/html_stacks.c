// The HTML report's table of stacks, and its forest of retainers. Both are encoded as LEB128
// numbers, in base64.

#include "analysis/graph/losses.h"
#include "analysis/graph/retention.h"
#include "export/html_builder.h"
#include "views/terminal.h"

// These keep the HTML report small enough for a browser to open quickly.
enum { CALLS_LIMIT = 12 * 1000 * 1000, STACK_LIMIT = 250 * 1000 };
enum { ROW_IS_OLD = 1, ROW_IS_CUT = 2, ROW_IS_PRUNED = 4, ROW_IS_PATH = 8 };

struct row {
  uint32_t flags, site;
  struct choices choices;
  uint32_t first_call, depth; // Outermost first.
  uint32_t number;            // Its index before the rows are sorted.
  uint32_t below_site;        // How many of its calls are inside the one that names its site.
  uint64_t values[METRIC_COUNT];
  uint64_t dropped; // As `dropped_with_all` of a site.
};

struct rows {
  struct builder *builder;
  GArray *list, *calls;
  GHashTable *pruned_rows; // From a row's first three fields to the pruned row for it, plus 1.
};

static void add_call_to(struct rows *rows, uint32_t call) { g_array_append_val(rows->calls, call); }

// Adds a row whose calls have just been appended, and returns its number.
static uint32_t add_row(struct rows *rows, struct row row) {
  row.depth = rows->calls->len - row.first_call;
  row.number = rows->list->len;
  g_array_append_val(rows->list, row);
  return row.number;
}

static uint32_t add_to_pruned_row(struct rows *rows, struct row row) {
  row.flags = (row.flags & (ROW_IS_OLD | ROW_IS_PATH)) | ROW_IS_PRUNED;
  row.below_site = 0;
  g_autoptr(GBytes) key = g_bytes_new(&row, offsetof(struct row, first_call));
  const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(rows->pruned_rows, key));
  rows->builder->pruned_stacks++;
  if (known) {
    uint64_t *sums = g_array_index(rows->list, struct row, known - 1).values;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
      add_to(&sums[metric], row.values[metric]);
    add_to(&g_array_index(rows->list, struct row, known - 1).dropped, row.dropped);
    return known - 1;
  }
  add_call_to(rows, placeholder_number(rows->builder, "(pruned stacks)"));
  add_call_to(rows, (uint32_t)json_integer_value(
                        json_object_get(json_array_get(rows->builder->sites, row.site), "call")));
  g_hash_table_insert(rows->pruned_rows, g_steal_pointer(&key),
                      GUINT_TO_POINTER(rows->list->len + 1));
  return add_row(rows, row);
}

static void read_values(const struct analysis *analysis, uint32_t stack, uint64_t *values) {
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    values[metric] = metric_adds_up(metric) ? stack_value(analysis, stack, metric) : 0;
}

static uint32_t add_stack(struct rows *rows, enum side side, uint32_t number) {
  struct builder *builder = rows->builder;
  const struct analysis *analysis = builder->analyses[side];
  const struct stack *stack = profile_stack(analysis->profile, number);
  const struct process *process = process_of_stack(analysis->profile, stack);
  const struct losses losses = losses_of(analysis, number);
  struct row row = {.flags = (side == BEFORE ? ROW_IS_OLD : 0) |
                             (stack->flags & MEMPROF_STACK_CUT ? ROW_IS_CUT : 0),
                    .site = builder->site_numbers[side][analysis->stack_roles[number].site],
                    .choices = choices_of(builder, side, number),
                    .dropped = saturating_add(losses.dropped, losses.lost_with_dropped),
                    .first_call = rows->calls->len};
  read_values(analysis, number, row.values);
  if (rows->list->len >= STACK_LIMIT || rows->calls->len >= CALLS_LIMIT)
    return add_to_pruned_row(rows, row);
  // The allocator's own calls are never shown, but --function matches them.
  g_autoptr(GArray) calls = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  FOR_EACH_CALL(call, analysis, stack) { g_array_append_val(calls, call); }
  while (g_array_index(calls, uint32_t, row.below_site) != analysis->stack_roles[number].call)
    row.below_site++;
  for (size_t index = calls->len - (process && calls->len > row.below_site + 1); index--;)
    add_call_to(rows, call_number(builder, side, g_array_index(calls, uint32_t, index)));
  return add_row(rows, row);
}

static void add_stacks(struct rows *rows) {
  struct builder *builder = rows->builder;
  g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(struct weighted));
  FOR_EACH_SIDE(side, builder) {
    FOR_EACH_STACK(stack, builder->analyses[side]) {
      uint64_t values[METRIC_COUNT];
      read_values(builder->analyses[side], stack, values);
      g_array_append_vals(
          order, (&(struct weighted){weight_of(builder->analyses[side], values), stack, side}), 1);
    }
  }
  g_array_sort(order, heavier_first);
  FOR_EACH_IN(order, weighted, stack) {
    builder->row_numbers[stack->side][stack->number] = add_stack(rows, stack->side, stack->number);
  }
}

// Retained bytes add up along retention paths and not along stacks, so the paths get rows of their
// own. Returns the row of each step.
static uint32_t *add_retention_paths(struct rows *rows, const struct retention_paths *all) {
  struct builder *builder = rows->builder;
  const struct analysis *analysis = builder->analyses[AFTER];
  uint32_t *step_rows = g_new(uint32_t, all->steps->len + 1);
  g_autofree uint32_t *site_of_place = g_new0(uint32_t, analysis->symbols.calls->len + 1);
  for (size_t site = 0; site < analysis->sites->len; site++)
    site_of_place[analysis->call_roles[analysis_site(analysis, site)->call].place] =
        builder->site_numbers[AFTER][site];
  const struct retention_step *steps = (const struct retention_step *)all->steps->data;
  FOR_EACH_IN(all->steps, retention_step, step) {
    struct row row = {.flags = ROW_IS_PATH, .first_call = rows->calls->len};
    if (step->call != NONE)
      row.site = site_of_place[analysis->call_roles[step->call].place];
    if (rows->calls->len >= 2 * CALLS_LIMIT) {
      step_rows[step - steps] = add_to_pruned_row(rows, row);
      continue;
    }
    const struct retention_step *above = step;
    for (; above->parent != NONE; above = &steps[above->parent])
      if (above->call != NONE)
        add_call_to(rows, call_number(builder, AFTER, above->call));
    g_autofree char *root = describe_root(analysis, above);
    add_call_to(rows, placeholder_number(builder, root));
    for (uint32_t *low = &g_array_index(rows->calls, uint32_t, row.first_call),
                  *high = low + (rows->calls->len - row.first_call) - 1;
         low < high; low++, high--) {
      const uint32_t call = *low;
      *low = *high, *high = call;
    }
    step_rows[step - steps] = add_row(rows, row);
  }
  return step_rows;
}

struct forest {
  const struct builder *builder;
  const uint32_t *step_of_retainer, *step_rows;
  GByteArray *bytes;
  size_t count, depth;
};

// Encodes a retainer as its depth, its stack's row plus 1 or else 0, its path's row, and its bytes.
static void encode_retainer(void *context, uint32_t number, bool is_entering) {
  struct forest *forest = context;
  const struct analysis *analysis = forest->builder->analyses[AFTER];
  const struct retainer *retainer = profile_retainer(analysis->profile, number);
  if (!is_entering) {
    forest->depth--;
    return;
  }
  const bool has_row =
      !is_root(retainer) && analysis->stack_roles[retainer->subject - 1].site != NONE;
  put_number(forest->bytes, forest->depth++);
  put_number(forest->bytes,
             has_row ? forest->builder->row_numbers[AFTER][retainer->subject - 1] + 1 : 0);
  put_number(forest->bytes, forest->step_rows[forest->step_of_retainer[number]]);
  put_number(forest->bytes, counted_bytes(analysis, retainer));
  forest->count++;
}

// The retainers, depth first. `all` is NULL if the report has no retained bytes.
static json_t *json_retainers(const struct builder *builder, const struct retention_paths *all,
                              const uint32_t *step_rows) {
  g_autoptr(GByteArray) bytes = g_byte_array_new();
  struct forest forest = {builder, all ? all->step_of_retainer : NULL, step_rows, bytes, 0, 0};
  if (all)
    walk_retainers(builder->analyses[AFTER]->profile, encode_retainer, &forest);
  return json_pack("{so so}", "count", json_amount(forest.count), "bytes", json_bytes(bytes));
}

static size_t shared_depth(const struct row *first, const struct row *second,
                           const uint32_t *calls) {
  size_t depth = 0;
  while (depth < MIN(first->depth, second->depth) &&
         calls[first->first_call + depth] == calls[second->first_call + depth])
    depth++;
  return depth;
}

static int compare_calls(const void *left, const void *right, void *all_calls) {
  const struct row *first = left, *second = right;
  const uint32_t *calls = all_calls;
  const size_t depth = shared_depth(first, second, calls);
  return depth == MIN(first->depth, second->depth)
             ? (int)first->depth - (int)second->depth
             : (int)calls[first->first_call + depth] - (int)calls[second->first_call + depth];
}

static json_t *encode_rows(const struct rows *rows) {
  const GArray *shown = rows->builder->metrics;
  const uint32_t *calls = (const uint32_t *)rows->calls->data;
  const struct row *list = (const struct row *)rows->list->data;
  g_autoptr(GByteArray) bytes = g_byte_array_new();
  for (const struct row *row = list; row < list + rows->list->len; row++) {
    const size_t shared = row > list ? shared_depth(row - 1, row, calls) : 0;
    const uint64_t heading[] = {row->flags,
                                row->site,
                                row->choices.thread,
                                row->choices.process,
                                row->choices.scope_path,
                                row->choices.type,
                                row->below_site,
                                row->dropped,
                                shared,
                                row->depth - shared};
    for (size_t index = 0; index < G_N_ELEMENTS(heading); index++)
      put_number(bytes, heading[index]);
    for (size_t depth = shared; depth < row->depth; depth++)
      put_number(bytes, calls[row->first_call + depth]);
    for (size_t index = 0; index < shown->len; index++)
      put_number(bytes, row->values[g_array_index(shown, enum metric, index)]);
  }
  return json_pack("{si si so}", "count", rows->list->len, "callCount", rows->calls->len, "bytes",
                   json_bytes(bytes));
}

json_t *json_stacks(struct builder *builder) {
  g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct row)),
                    calls = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  g_autoptr(GHashTable) pruned_rows =
      g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
  struct rows rows = {builder, list, calls, pruned_rows};
  add_stacks(&rows);
  const bool has_paths = builder->first_side == AFTER && builder->analyses[AFTER]->retained;
  g_autoptr(retention_paths) all = has_paths ? retention_paths_new(builder->analyses[AFTER]) : NULL;
  g_autofree uint32_t *step_rows = all ? add_retention_paths(&rows, all) : NULL;
  g_array_sort_with_data(list, compare_calls, calls->data);
  g_autofree uint32_t *places = g_new(uint32_t, list->len + 1);
  for (uint32_t place = 0; place < list->len; place++)
    places[g_array_index(list, struct row, place).number] = place;
  FOR_EACH_SIDE(side, builder) {
    FOR_EACH_STACK(stack, builder->analyses[side]) {
      builder->row_numbers[side][stack] = places[builder->row_numbers[side][stack]];
    }
  }
  for (size_t step = 0; all && step < all->steps->len; step++)
    step_rows[step] = places[step_rows[step]];
  builder->row_count = list->len;
  json_t *table = encode_rows(&rows);
  json_object_set_new(table, "retainers", json_retainers(builder, all, step_rows));
  return table;
}
