#include "views/inspection_json.h"

#include "support/text.h"
#include "symbolize/label_names.h"
#include "views/json_parts.h"

static json_t *json_bin(const struct memprof_bin *bin) {
  return json_pack("{so so so}", "used", json_amount(bin->used), "free", json_amount(bin->free),
                   "returnable", json_amount(bin->returnable));
}

static json_t *json_bins(const GArray *bins) {
  json_t *array = json_array();
  for (size_t number = 0; bins && number < bins->len; number++) {
    const struct memprof_bin *bin = &g_array_index(bins, struct memprof_bin, number);
    json_t *entry = json_pack("{ss ss}", "allocator", printable_interned(bin->allocator), "name",
                              printable_interned(bin->name));
    json_object_update_new(entry, json_bin(bin));
    json_array_append_new(array, entry);
  }
  return array;
}

// A text, or NULL if it is empty.
static const char *if_any(const char *text) { return *text ? printable_interned(text) : NULL; }

json_t *json_inspection(const struct profile *profile) {
  static const char *const sources[] = {NULL, [MEMPROF_INSPECTED_PROCESS] = "process",
                                        [MEMPROF_INSPECTED_CORE] = "core", "both"};
  const struct memprof_inspection *facts = &profile->inspection.facts;
  if (!is_inspected(profile))
    return json_null();
  const struct memprof_bin total = inspection_bin_total(&profile->inspection);
  json_t *object = json_pack(
      "{ss? sb so? ss? ss? sb so so so}", "source",
      sources[facts->flags & (MEMPROF_INSPECTED_PROCESS | MEMPROF_INSPECTED_CORE)], "truncated",
      (facts->flags & MEMPROF_INSPECTED_TRUNCATED) != 0, "stopped_ms",
      facts->flags & MEMPROF_INSPECTED_PROCESS ? json_real((double)facts->stopped_time / 1000)
                                               : NULL,
      "allocator", if_any(profile->run.allocator), "unknown_version",
      if_any(facts->unknown_version), "heap_known",
      !(facts->flags & MEMPROF_INSPECTED_UNKNOWN_HEAP), "unwalked", json_amount(facts->unwalked),
      "unreadable", json_amount(facts->unreadable), "bins", json_bins(profile->inspection.bins));
  json_object_update_new(object, profile->inspection.bins
                                     ? json_bin(&total)
                                     : json_pack("{sn sn sn}", "used", "free", "returnable"));
  json_object_update_new(object,
                         json_pack("{so? so so}", "cached",
                                   profile->inspection.bins ? json_amount(facts->cached) : NULL,
                                   "unreached", json_amount(facts->unreached_bytes),
                                   "unreached_blocks", json_amount(facts->unreached_blocks)));
  return object;
}

void json_add_label(json_t *object, struct label label) {
  json_object_update_new(
      object,
      json_pack("{ss? so? so?}", "type", type_name(label), "size",
                label.min_size == label.max_size ? json_amount(label.min_size) : NULL, "size_range",
                label.min_size < label.max_size
                    ? json_pack("[oo]", json_amount(label.min_size), json_amount(label.max_size))
                    : NULL));
}

// Sets each of `names`, which ends in NULL, to null.
static void clear(json_t *object, const char *const *names) {
  for (; *names; names++)
    json_object_set_new(object, *names, json_null());
}

#define CLEAR(object, ...) clear(object, (const char *const[]){__VA_ARGS__, NULL})

void json_clear_recorded(json_t *figures, const struct profile *profile) {
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    if (!is_of_live_blocks(metric))
      CLEAR(figures, metrics[metric].name);
  CLEAR(figures, "peak_blocks", "kept", "kept_blocks", "regrown_blocks", "cut_by_depth",
        "cut_by_unwinding", "cut_by_stack_limit", "min_size", "max_size", "min_lifetime_ms",
        "max_lifetime_ms", "total_lifetime_ms", "touched_bytes");
  if (!metric_is_in(profile, METRIC_LEAKED))
    CLEAR(figures, "leaked_blocks");
}

void json_complete_run(json_t *run, const struct profile *profile) {
  json_object_set_new(run, "inspection", json_inspection(profile));
  if (!is_unrecorded(profile))
    return;
  CLEAR(run, "joint", "duration_ms", "peak_time_ms", "peak_rss", "depth_limit", "unrecorded_blocks",
        "unrecorded_bytes");
  const json_t *inputs = json_object_get(run, "inputs");
  for (size_t index = 0; index < json_array_size(inputs); index++)
    CLEAR(json_array_get(inputs, index), "peak");
}
