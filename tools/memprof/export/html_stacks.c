// The HTML report's table of stacks, and the live bytes of each row over a series of snapshots.
// Both are encoded as LEB128 numbers, in base64.

#include "export/html_builder.h"
#include "support/text.h"
#include "views/terminal.h"

// These keep the HTML report small enough for a browser to open quickly.
enum {
  CALLS_LIMIT = 12 * 1000 * 1000,
  STACK_LIMIT = 250 * 1000,
  SERIES_BYTES_LIMIT = 3 << 20,
  SNAPSHOT_LIMIT = 128
};
enum { ROW_IS_OLD = 1, ROW_IS_CUT = 2, ROW_IS_PRUNED = 4, ROW_IS_PATH = 8 };

struct row {
  uint32_t flags, site, thread, process;
  uint32_t first_call, depth; // Outermost first.
  uint32_t number;            // Its index before the rows are sorted.
  uint64_t values[METRIC_COUNT];
};

struct rows {
  struct builder *builder;
  GArray *list, *calls;
  GHashTable *pruned_rows; // From a row's first four fields to the pruned row for it, plus 1.
};

static void put_number(GByteArray *bytes, uint64_t number) {
  do {
    g_byte_array_append(bytes, &(uint8_t){(number & 0x7f) | (number > 0x7f) << 7}, 1);
  } while (number >>= 7);
}

static json_t *json_bytes(const GByteArray *bytes) {
  g_autofree char *text = g_base64_encode(bytes->data, bytes->len);
  return json_string(text);
}

static void add_call_to(struct rows *rows, uint32_t call) { g_array_append_val(rows->calls, call); }

// Adds a row whose calls have just been appended, and returns its number.
static uint32_t add_row(struct rows *rows, struct row row) {
  row.depth = rows->calls->len - row.first_call;
  row.number = rows->list->len;
  g_array_append_val(rows->list, row);
  return row.number;
}

static uint32_t add_to_pruned_row(struct rows *rows, struct row row) {
  row.flags = (row.flags & ROW_IS_OLD) | ROW_IS_PRUNED;
  g_autoptr(GBytes) key = g_bytes_new(&row, offsetof(struct row, first_call));
  const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(rows->pruned_rows, key));
  rows->builder->pruned_stacks++;
  if (known) {
    uint64_t *sums = g_array_index(rows->list, struct row, known - 1).values;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
      add_to(&sums[metric], row.values[metric]);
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
  const char *thread = profile_thread_name(analysis->profile, stack->thread_name);
  struct row row = {
      .flags =
          (side == BEFORE ? ROW_IS_OLD : 0) | (stack->flags & MEMPROF_STACK_CUT ? ROW_IS_CUT : 0),
      .site = builder->site_numbers[side][analysis->stack_roles[number].site],
      .thread = text_number(&builder->threads, printable_interned(thread ?: MEMPROF_OTHER_THREADS)),
      .process = process ? process_number(builder, process) + 1 : 0,
      .first_call = rows->calls->len};
  read_values(analysis, number, row.values);
  if (rows->list->len >= STACK_LIMIT || rows->calls->len >= CALLS_LIMIT)
    return add_to_pruned_row(rows, row);
  g_autoptr(GArray) calls = stack_calls(analysis, number);
  for (size_t index = calls->len - (process && calls->len > 1); index--;)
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
    const uint32_t number = add_stack(rows, stack->side, stack->number);
    if (stack->side == AFTER)
      builder->row_numbers[stack->number] = number;
  }
}

// Retained bytes add up along retention paths and not along stacks, so the paths get rows of their
// own.
static void add_retention_paths(struct rows *rows) {
  struct builder *builder = rows->builder;
  const struct analysis *analysis = builder->analyses[AFTER];
  g_autoptr(retention_paths) all = retention_paths_new(analysis);
  g_autofree uint32_t *site_of_place = g_new0(uint32_t, analysis->symbols.calls->len + 1);
  for (size_t site = 0; site < analysis->sites->len; site++)
    site_of_place[analysis->call_roles[analysis_site(analysis, site)->call].place] =
        builder->site_numbers[AFTER][site];
  const struct retention_step *steps = (const struct retention_step *)all->steps->data;
  FOR_EACH_IN(all->steps, retention_step, step) {
    if (step->parent == NONE || step->call == NONE || !step->bytes)
      continue;
    struct row row = {.flags = ROW_IS_PATH,
                      .site = site_of_place[analysis->call_roles[step->call].place],
                      .first_call = rows->calls->len,
                      .values[METRIC_RETAINED] = step->bytes};
    if (rows->calls->len >= 2 * CALLS_LIMIT) {
      add_to_pruned_row(rows, row);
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
    add_row(rows, row);
  }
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
    const uint64_t heading[] = {row->flags,   row->site, row->thread,
                                row->process, shared,    row->depth - shared};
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
  if (builder->metrics->len &&
      g_array_index(builder->metrics, enum metric, builder->metrics->len - 1) == METRIC_RETAINED)
    add_retention_paths(&rows);
  g_array_sort_with_data(list, compare_calls, calls->data);
  g_autofree uint32_t *places = g_new(uint32_t, list->len + 1);
  for (uint32_t place = 0; place < list->len; place++)
    places[g_array_index(list, struct row, place).number] = place;
  FOR_EACH_STACK(stack, builder->analyses[AFTER]) {
    builder->row_numbers[stack] = places[builder->row_numbers[stack]];
  }
  builder->row_count = list->len;
  return encode_rows(&rows);
}

// For each snapshot, encodes the rows that changed since the one before, each as its distance from
// the previous such row and its live bytes. A 0 ends the snapshot.
static json_t *encode_series(const struct builder *builder, const struct series *series,
                             size_t count) {
  const struct analysis *analysis = builder->analyses[AFTER];
  g_autoptr(GByteArray) bytes = g_byte_array_new();
  g_autofree uint64_t *before = g_new0(uint64_t, builder->row_count + 1);
  json_t *times = json_array();
  for (size_t index = 0; index < count; index++) {
    const struct snapshot *snapshot =
        &series->snapshots[index * (series->times->len - 1) / (count - 1)];
    g_autofree uint64_t *now = g_new0(uint64_t, builder->row_count + 1);
    FOR_EACH_IN(snapshot->stacks, live_stack, live) {
      now[builder->row_numbers[live->number]] +=
          analysis->stack_roles[live->number].is_kept ? 0 : live->bytes;
    }
    for (size_t row = 0, next = 0; row < builder->row_count; row++)
      if (now[row] != before[row]) {
        put_number(bytes, row + 1 - next);
        put_number(bytes, before[row] = now[row]);
        next = row + 1;
      }
    put_number(bytes, 0);
    json_array_append_new(times, json_amount(snapshot->time));
  }
  if (bytes->len > SERIES_BYTES_LIMIT && count > TREND_LEAST_POINTS) {
    json_decref(times);
    return encode_series(builder, series, MAX(count / 2, TREND_LEAST_POINTS));
  }
  return json_pack("{so so so}", "pid", json_amount(series->process_id), "times", times, "bytes",
                   json_bytes(bytes));
}

json_t *json_series(const struct builder *builder, const struct growth *found) {
  const struct series *longest = found ? found->series->pdata[0] : NULL;
  return longest ? encode_series(builder, longest, MIN(longest->times->len, SNAPSHOT_LIMIT))
                 : json_null();
}
