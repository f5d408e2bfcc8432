// The HTML report's series of snapshots: the live and the mapped bytes of each row of the table of
// stacks, at each snapshot of each process.

#include "export/html_builder.h"
#include "format/raw_writer.h"

// These keep the HTML report small enough for a browser to open quickly.
enum { SERIES_LIMIT = 32, SNAPSHOT_LIMIT = 128, BYTES_LIMIT = 3 << 20 };

// The snapshot at `index` of `count` evenly spaced ones.
static const struct snapshot *snapshot_at(const struct series *series, size_t index, size_t count) {
  return &series->snapshots[index * (series->times->len - 1) / (count - 1)];
}

// For each snapshot, encodes the rows that changed since the one before, each as its distance from
// the previous such row and its bytes. A 0 ends the snapshot.
static GByteArray *encode_sizes(const struct builder *builder, const struct series *series,
                                size_t count, bool is_mapped) {
  const struct stack_role *roles = builder->analyses[AFTER]->stack_roles;
  GByteArray *bytes = g_byte_array_new();
  g_autofree uint64_t *before = g_new0(uint64_t, builder->row_count + 1);
  for (size_t index = 0; index < count; index++) {
    const struct snapshot *snapshot = snapshot_at(series, index, count);
    const GArray *stacks = is_mapped ? snapshot->mappings : snapshot->stacks;
    g_autofree uint64_t *now = g_new0(uint64_t, builder->row_count + 1);
    FOR_EACH_IN(stacks, live_stack, live) {
      if (is_mapped || !roles[live->number].is_kept)
        add_to(&now[builder->row_numbers[AFTER][live->number]], live->bytes);
    }
    for (size_t row = 0, next = 0; row < builder->row_count; row++)
      if (now[row] != before[row]) {
        put_number(bytes, row + 1 - next);
        put_number(bytes, before[row] = now[row]);
        next = row + 1;
      }
    put_number(bytes, 0);
  }
  return bytes;
}

json_t *json_series_key(const struct series *series) {
  return json_sprintf("%lx", series->snapshots->identity);
}

// Encodes `count` snapshots, or fewer if those would take more than `room` bytes.
static json_t *json_one_series(const struct builder *builder, const struct series *series,
                               size_t count, size_t room) {
  g_autoptr(GByteArray) live = encode_sizes(builder, series, count, false),
                        mapped = encode_sizes(builder, series, count, true);
  if (live->len + mapped->len > room && count > TREND_LEAST_POINTS)
    return json_one_series(builder, series, MAX(count / 2, TREND_LEAST_POINTS), room);
  json_t *times = json_array(), *resident = json_array(), *idle = json_array();
  for (size_t index = 0; index < count; index++) {
    const struct snapshot *snapshot = snapshot_at(series, index, count);
    json_array_append_new(times, json_amount(snapshot->time));
    json_array_append_new(resident,
                          series->rss ? json_rss_parts(&snapshot->rss_sample) : json_null());
    json_array_append_new(idle,
                          snapshot->has_idle ? json_amount(snapshot->idle.idle) : json_null());
  }
  return json_pack("{so so so so so so so}", "key", json_series_key(series), "pid",
                   json_amount(series->process_id), "times", times, "resident", resident, "idle",
                   idle, "live", json_bytes(live), "mapped", json_bytes(mapped));
}

static void add_once(GPtrArray *list, const struct series *series) {
  if (list->len < SERIES_LIMIT && !g_ptr_array_find(list, series, NULL))
    g_ptr_array_add(list, (void *)series);
}

json_t *json_series(const struct builder *builder) {
  const struct growth *found = builder->analyses[AFTER]->growth;
  g_autoptr(GPtrArray) kept = g_ptr_array_new();
  g_autoptr(GArray) order = fastest_growing(found);
  FOR_EACH_IN(order, weighted, site) {
    add_once(kept, g_array_index(found->sites, struct growing_site, site->number).series);
  }
  for (size_t index = 0; found && index < found->series->len; index++)
    add_once(kept, found->series->pdata[index]);
  json_t *array = json_array();
  for (size_t index = 0; index < kept->len; index++) {
    const struct series *series = kept->pdata[index];
    json_array_append_new(array,
                          json_one_series(builder, series, MIN(series->times->len, SNAPSHOT_LIMIT),
                                          BYTES_LIMIT / kept->len));
  }
  return array;
}
