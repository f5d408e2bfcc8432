#include "views/types.h"

#include "analysis/sites/layouts.h"
#include "views/json_parts.h"
#include "views/metric_words.h"
#include "views/notes.h"

// These keep a site's line, and a finding, to a line or two.
enum { TYPES_SHOWN = 2, NAME_WIDTH = 100, FIELDS_SHOWN = 12 };

char *describe_types(const struct analysis *analysis, const struct site *site) {
  g_autoptr(GArray) sums = sum_by_type(analysis, site, typed_metric(analysis));
  if (!sums->len || (sums->len == 1 && !g_array_index(sums, struct type_sum, 0).name))
    return NULL;
  GString *text = g_string_new(NULL);
  for (size_t index = 0; index < MIN(sums->len, TYPES_SHOWN); index++) {
    const char *name = g_array_index(sums, struct type_sum, index).name ?: "unknown";
    const bool is_long = g_utf8_strlen(name, -1) > NAME_WIDTH;
    g_string_append_len(g_string_append(text, index ? ", " : ""), name,
                        is_long ? g_utf8_offset_to_pointer(name, NAME_WIDTH) - name : -1);
    g_string_append(text, is_long ? "..." : "");
  }
  if (sums->len > TYPES_SHOWN)
    g_string_append_printf(text, " and %u more", sums->len - TYPES_SHOWN);
  return g_string_free(text, FALSE);
}

bool is_named_by_group(const struct analysis *analysis, const struct site *site) {
  return has_labels(analysis->options) || analysis_call(analysis, site->call)->is_label;
}

static bool asks_about_types(const struct view_options *options) {
  return options->grouping == BY_TYPE || options->label_frames == BY_TYPE || options->types;
}

// What typed_metric() measures, after "of".
static const char *whole_of(enum metric metric) {
  return metric == METRIC_PEAK     ? "the peak heap"
         : metric == METRIC_LEAKED ? "the live heap"
                                   : "the bytes allocated";
}

void summarize_types(GPtrArray *rows, const struct analysis *analysis) {
  const enum metric metric = typed_metric(analysis);
  const uint64_t typed = typed_value(analysis, metric), total = analysis->totals.values[metric];
  if (!total || analysis->options->types || (!typed && !asks_about_types(analysis->options)))
    return;
  g_ptr_array_add(rows, g_strdup("Typed"));
  g_ptr_array_add(rows,
                  g_strdup_printf("%s of %s", share_in_words(typed, total).text, whole_of(metric)));
}

void note_types(GPtrArray *notes, const struct analysis *analysis) {
  const enum metric metric = typed_metric(analysis);
  uint64_t untyped = 0, total = 0;
  if (!asks_about_types(analysis->options))
    return;
  for (uint32_t stack = 0; stack < analysis->profile->stacks->len; stack++) {
    const uint64_t value = stack_value(analysis, stack, metric);
    add_to(&total, value);
    add_to(&untyped, analysis->labels[stack].type ? 0 : value);
  }
  if (untyped > total / 1000) // Less would read as 0.0%.
    ADD_TEXT(notes, "%s of %s has no known type, and %s. Types need -g%s.",
             share_in_words(untyped, total).text, whole_of(metric),
             analysis->options->types ? "matches only '(unknown)'" : "is under (unknown)",
             is_inspected(analysis->profile) || analysis->profile->inspection.kept.outcome
                 ? ", and a pointer that is not void * or in a union"
                 : ", and `memprof run --inspect` finds more of them");
}

char *describe_hot_fields(const struct analysis *analysis, const struct finding *finding) {
  g_autoptr(GPtrArray) names = hot_fields(analysis, finding->site, finding->hot_threshold);
  if (!names->len)
    return NULL;
  const struct type_layout *layout = busiest_type(analysis, finding->site)->element;
  GString *text = g_string_new(names->len > 1 ? "The fields " : "The field ");
  for (size_t index = 0; index < MIN(names->len, FIELDS_SHOWN); index++)
    g_string_append(g_string_append(text, index ? ", " : ""), names->pdata[index]);
  if (names->len > FIELDS_SHOWN)
    g_string_append_printf(text, " and %u more", names->len - FIELDS_SHOWN);
  g_string_append_printf(text, " of %s (%s) %s %.0f%% of the accesses. See --layout.", layout->name,
                         bytes_in_words(layout->size).text,
                         names->len > 1 ? "are hot: they get" : "is hot: it gets",
                         finding->hot_percent);
  return g_string_free(text, FALSE);
}

void json_add_hot_fields(json_t *object, const struct analysis *analysis,
                         const struct finding *finding) {
  if (finding->kind != FINDING_HOT_RANGES)
    return;
  g_autoptr(GPtrArray) names = hot_fields(analysis, finding->site, finding->hot_threshold);
  const struct block_type *type = busiest_type(analysis, finding->site);
  json_object_update_new(object, json_pack("{ss? so?}", "type", type ? type->name : NULL, "fields",
                                           names->len ? json_texts(names) : NULL));
}

json_t *json_typed(const struct analysis *analysis) {
  static const enum metric listed[] = {METRIC_PEAK, METRIC_LEAKED, METRIC_BYTES,
                                       METRIC_ALLOCATIONS};
  const enum metric usual = typed_metric(analysis);
  const uint64_t total = analysis->totals.values[usual];
  json_t *object =
      json_pack("{so?}", "share",
                total ? json_real((double)typed_value(analysis, usual) / (double)total) : NULL);
  for (size_t index = 0; index < G_N_ELEMENTS(listed); index++)
    json_object_set_new(object, metrics[listed[index]].name,
                        metric_is_in(analysis->profile, listed[index])
                            ? json_amount(typed_value(analysis, listed[index]))
                            : json_null());
  return object;
}

json_t *json_types(const struct analysis *analysis, const struct site *site, enum metric metric) {
  g_autoptr(GArray) sums = sum_by_type(analysis, site, metric);
  json_t *array = json_array();
  FOR_EACH_IN(sums, type_sum, sum) {
    json_array_append_new(
        array, json_pack("{ss? so?}", "type", sum->name, "value",
                         metric_adds_up(metric) ? json_amount(sum->values[metric]) : NULL));
  }
  return array;
}
