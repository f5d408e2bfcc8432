#include "views/diff.h"

#include "views/inspection.h"
#include "views/inspection_json.h"
#include "views/json_parts.h"
#include "views/notes.h"
#include "views/resident.h"

#include <stdlib.h>

static bool metric_is_in_both(const struct analysis *const analyses[SIDES], enum metric metric) {
  return metric_is_in(analyses[BEFORE]->profile, metric) &&
         metric_is_in(analyses[AFTER]->profile, metric) &&
         metric_is_comparable(analyses[BEFORE]->profile, analyses[AFTER]->profile, metric);
}

static char *callers_of(struct terminal terminal, const struct analysis *analysis, uint32_t stack,
                        bool brief) {
  char *text;
  size_t size;
  terminal.stream = open_memstream(&text, &size);
  print_callers(&terminal, analysis, stack, brief);
  fclose(terminal.stream);
  return text;
}

// A stack that differs from an earlier one only in frames that are not shown is left out.
static void print_changed_stacks(const struct terminal *terminal,
                                 const struct analysis *const analyses[SIDES],
                                 const struct site_pair *pair, enum metric metric, bool brief) {
  const struct stack_changes most = most_changed_stacks(analyses, pair, metric, NULL);
  const uint64_t before = pair_value(pair, BEFORE, metric), after = pair_value(pair, AFTER, metric);
  const bool is_label = label_of_stack(analyses[most.list->side]->profile, most.list->stack);
  g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(free);
  g_autoptr(GPtrArray) shown = g_ptr_array_new();
  for (const struct stack_change *change = most.list;
       change < most.list + MIN(most.count, CHANGED_STACKS); change++) {
    char *text = callers_of(*terminal, analyses[change->side], change->stack, brief);
    if (g_ptr_array_find_with_equal_func(texts, text, g_str_equal, NULL)) {
      free(text);
      continue;
    }
    g_ptr_array_add(texts, text);
    g_ptr_array_add(shown, (gpointer)change->values);
  }
  for (size_t index = 0; index < texts->len; index++) {
    const uint64_t *values = shown->pdata[index];
    fputs(texts->pdata[index], terminal->stream);
    if (!is_label &&
        (most.count > 1 || (!brief && (values[BEFORE] != before || values[AFTER] != after))))
      print_remark(terminal, "(that stack %s by %s%s)", after > before ? "grew" : "shrank",
                   change_in_words(metric, values[BEFORE], values[AFTER]).text + 1,
                   index + 1 == texts->len ? "; --group stack lists each" : "");
  }
}

static void print_changes(const struct terminal *terminal,
                          const struct analysis *const analyses[SIDES], const GArray *pairs,
                          enum metric metric, struct report_request request) {
  bool brief = request.metric == METRIC_COUNT;
  g_autoptr(retention_paths)
      before_paths = metric == METRIC_RETAINED ? retention_paths_new(analyses[BEFORE]) : NULL,
      after_paths = metric == METRIC_RETAINED ? retention_paths_new(analyses[AFTER]) : NULL;
  for (int growth = 1; growth >= 0; growth--) {
    g_autoptr(GPtrArray) ranking = rank_changes(pairs, metric, growth, request.top);
    g_autofree char *heading = g_strdup_printf(
        "%s: %s", metric_title(analyses[AFTER]->profile, metric), growth ? "grew" : "shrank");
    if (ranking->len)
      print_heading(terminal, heading);
    for (size_t index = 0; index < ranking->len; index++) {
      const struct site_pair *pair = ranking->pdata[index];
      uint64_t before = pair_value(pair, BEFORE, metric), after = pair_value(pair, AFTER, metric);
      enum side side = pair_side(pair);
      g_autofree char *remark = g_strdup_printf(
          "(%s to %s%s%s)", amount_in_words(metric, before).text,
          amount_in_words(metric, after).text, pair->has_moved ? ", moved from " : "",
          pair->has_moved ? analysis_call(analyses[BEFORE], pair->sites[BEFORE]->call)->name : "");
      print_site_line(terminal, change_in_words(metric, before, after).text, analyses[side],
                      pair->sites[side],
                      !pair->sites[BEFORE]  ? "(new)"
                      : !pair->sites[AFTER] ? "(gone)"
                                            : remark);
      print_changed_stacks(terminal, analyses, pair, metric, brief);
      if (after_paths)
        print_retention_path(terminal, analyses[after > 0], after ? after_paths : before_paths,
                             pair->sites[after > 0]);
    }
  }
}

// The difference from a lower bound, or to one, is unknown.
static bool has_lower_bound(const struct analysis *const analyses[SIDES], enum metric metric) {
  return is_lower_bound(analyses[BEFORE]->profile, metric) ||
         is_lower_bound(analyses[AFTER]->profile, metric);
}

static bool is_requested(const struct analysis *const analyses[SIDES],
                         struct report_request request, enum metric metric) {
  return (request.metric == metric || request.metric == METRIC_COUNT) &&
         metric_is_in_both(analyses, metric) && !has_lower_bound(analyses, metric);
}

// Prints both totals, with a mark on each that is a lower bound, and no change.
static void print_bounds(const struct terminal *terminal,
                         const struct analysis *const analyses[SIDES], enum metric metric) {
  fprintf(terminal->stream, "%-28s", metrics[metric].title);
  for (enum side side = 0; side < SIDES; side++) {
    g_autofree char *text =
        g_strconcat(is_lower_bound(analyses[side]->profile, metric) ? ">= " : "",
                    amount_in_words(metric, analyses[side]->totals.values[metric]).text, NULL);
    fprintf(terminal->stream, " %14s", text);
  }
  fprintf(terminal->stream, " %14s\n", "unknown");
}

// One side's totals. A lower bound is null, so that no script subtracts it.
static json_t *json_side(const struct analysis *analysis) {
  json_t *object = json_metrics(analysis->profile, analysis->totals.values);
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    if (is_lower_bound(analysis->profile, metric))
      json_object_set_new(object, metrics[metric].name, json_null());
  return object;
}

static void print_row(const struct terminal *terminal, const char *title, enum metric metric,
                      uint64_t before, uint64_t after) {
  fprintf(terminal->stream, "%-28s %14s %14s %14s\n", title, amount_in_words(metric, before).text,
          amount_in_words(metric, after).text,
          before == after ? "" : change_in_words(metric, before, after).text);
}

static void print_resident(const struct terminal *terminal,
                           const struct analysis *const analyses[SIDES]) {
  const struct memprof_picture *before = profile_rss_sample(analyses[BEFORE]->profile),
                               *after = profile_rss_sample(analyses[AFTER]->profile);
  if (!before || !after || has_filters(analyses[AFTER]->options))
    return;
  print_row(terminal,
            is_inspected(analyses[AFTER]->profile) ? "Resident" : "Resident at the highest",
            METRIC_MAPPED, mp_rss_sample_total(before), mp_rss_sample_total(after));
  const struct memprof_picture from = comparable_rss_sample(before, after),
                               to = comparable_rss_sample(after, before);
  for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++) {
    g_autofree char *title = g_strconcat("  ", resident_part_names[part], NULL);
    if (is_part_known(&to, part))
      print_row(terminal, title, METRIC_MAPPED, from.parts[part], to.parts[part]);
  }
}

void print_diff(const struct terminal *terminal, const struct analysis *const analyses[SIDES],
                struct report_request request) {
  fprintf(terminal->stream, "%s%-28s %14s %14s %14s%s\n", terminal->bold, "", "old", "new",
          "change", terminal->plain);
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
    uint64_t before = analyses[BEFORE]->totals.values[metric],
             after = analyses[AFTER]->totals.values[metric];
    if (metric_is_in_both(analyses, metric) && has_lower_bound(analyses, metric))
      print_bounds(terminal, analyses, metric);
    else if (metric_is_in_both(analyses, metric) && (metric != METRIC_MAPPED || before || after))
      print_row(terminal, metric_title(analyses[AFTER]->profile, metric), metric, before, after);
  }
  print_resident(terminal, analyses);
  g_autoptr(GArray) pairs = pair_sites(analyses);
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    if (is_requested(analyses, request, metric) &&
        (metric <= METRIC_BYTES || metric >= METRIC_MAPPED || metric == request.metric))
      print_changes(terminal, analyses, pairs, metric, request);
  if (request.metric == METRIC_COUNT)
    print_bin_changes(terminal, analyses, request.top);
  g_autoptr(GPtrArray) notes = notes_of_both(analyses);
  print_notes(terminal, notes);
}

static json_t *json_changes(const struct analysis *const analyses[SIDES], const GArray *pairs,
                            enum metric metric, bool growth, size_t top) {
  g_autoptr(GPtrArray) ranking = rank_changes(pairs, metric, growth, top);
  g_autoptr(retention_paths) all =
      metric == METRIC_RETAINED ? retention_paths_new(analyses[growth]) : NULL;
  json_t *array = json_array();
  for (size_t index = 0; index < ranking->len; index++) {
    const struct site_pair *pair = ranking->pdata[index];
    const struct analysis *named = analyses[pair_side(pair)];
    const struct site *site = pair->sites[pair_side(pair)];
    json_t *object = json_site(named, site, heaviest_stack(named, site, metric));
    json_object_set_new(object, "old", json_amount(pair_value(pair, BEFORE, metric)));
    json_object_set_new(object, "new", json_amount(pair_value(pair, AFTER, metric)));
    if (pair->has_moved)
      json_object_set_new(object, "moved_from",
                          json_call(analyses[BEFORE], pair->sites[BEFORE]->call));
    struct stack_change change = most_changed_stacks(analyses, pair, metric, NULL).list[0];
    json_object_set_new(object, "stack", json_stack(analyses[change.side], change.stack));
    if (all)
      json_add_retention_path(object, analyses[growth], all, pair->sites[growth]);
    json_array_append_new(array, object);
  }
  return array;
}

void print_diff_json(FILE *stream, const struct analysis *const analyses[SIDES],
                     struct report_request request) {
  g_autoptr(GArray) pairs = pair_sites(analyses);
  g_autoptr(GPtrArray) notes = notes_of_both(analyses);
  json_t *changes[] = {json_object(), json_object()};
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    for (int growth = 0; growth <= 1 && is_requested(analyses, request, metric); growth++)
      json_object_set_new(changes[growth], metrics[metric].name,
                          json_changes(analyses, pairs, metric, growth, request.top));
  json_print(stream,
             json_pack("{si so so so so s{so so} s{so so} so}", "version", JSON_FORM_VERSION, "old",
                       json_side(analyses[BEFORE]), "new", json_side(analyses[AFTER]), "grew",
                       changes[1], "shrank", changes[0], "resident", "old",
                       json_resident(analyses[BEFORE]->profile), "new",
                       json_resident(analyses[AFTER]->profile), "inspection", "old",
                       json_inspection(analyses[BEFORE]->profile), "new",
                       json_inspection(analyses[AFTER]->profile), "notes", json_texts(notes)));
}
