// Builds the JSON that the HTML report shows; html/data.js gives its shape.
//
// Invariant: its size is bounded. Past a limit, the smallest sites and stacks are summed into
//            "(pruned)" entries, so every total stays exact, and a note says how many there were.

#include "export/html_builder.h"
#include "profile/processes.h"
#include "support/text.h"
#include "views/findings.h"
#include "views/growth.h"
#include "views/notes.h"
#include "views/summary.h"

enum { FINDINGS_OF_A_KIND = 5, GROWING_SITES = 10, PROCESS_LIMIT = 200 };

static json_t *json_findings(const struct builder *builder) {
  const struct analysis *analysis = builder->analyses[AFTER];
  g_autoptr(GArray) findings = find_findings(analysis, USUAL_FINDINGS, FINDINGS_OF_A_KIND);
  json_t *array = json_array();
  FOR_EACH_IN(findings, finding, finding) {
    g_autofree char *text = describe_finding(analysis, finding);
    json_array_append_new(
        array, json_pack("{si ss}", "site",
                         builder->site_numbers[AFTER][finding->site - analysis_site(analysis, 0)],
                         "text", text));
  }
  return array;
}

static json_t *json_notes(const struct builder *builder) {
  g_autoptr(GPtrArray) notes = notes_of_both(builder->analyses);
  json_t *array = json_texts(notes);
  if (builder->pruned_stacks)
    json_array_append_new(
        array,
        json_sprintf(
            "To keep this HTML report small, the %s lightest stacks are summed under \"(pruned "
            "stacks)\". "
            "Totals and sites are exact; the graph's figures are marked where they may be too low.",
            count_in_words(builder->pruned_stacks).text));
  if (builder->pruned_sites)
    json_array_append_new(array,
                          json_sprintf("The %s lightest sites are summed under \"(pruned sites)\".",
                                       count_in_words(builder->pruned_sites).text));
  return array;
}

static json_t *choose_metrics(struct builder *builder) {
  const struct analysis *analysis = builder->analyses[AFTER];
  const struct profile *profile = analysis->profile;
  json_t *array = json_array();
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
    if ((!metric_adds_up(metric) &&
         (builder->first_side == BEFORE || has_filters(analysis->options))) ||
        !metric_is_in(profile, metric) ||
        !metric_is_comparable(builder->analyses[builder->first_side]->profile, profile, metric) ||
        (builder->first_side == BEFORE &&
         (is_lower_bound(profile, metric) ||
          is_lower_bound(builder->analyses[BEFORE]->profile, metric))) ||
        !metric_is_in(builder->analyses[builder->first_side]->profile, metric))
      continue;
    g_array_append_val(builder->metrics, metric);
    json_array_append_new(
        array, json_pack("{sb ss ss sb sb}", "isEstimate", *estimate_mark(profile, metric), "name",
                         metrics[metric].name, "title", metric_title(profile, metric), "isBytes",
                         metrics[metric].is_bytes, "addsUp", metric_adds_up(metric)));
  }
  return array;
}

static json_t *json_growing(const struct builder *builder, const struct growth *found) {
  json_t *array = json_array();
  for (size_t index = 0; found && index < MIN(found->sites->len, GROWING_SITES); index++) {
    const struct growing_site *growing = &g_array_index(found->sites, struct growing_site, index);
    json_array_append_new(
        array, json_pack("{si so ss}", "site",
                         builder->site_numbers[AFTER][growing->site -
                                                      analysis_site(builder->analyses[AFTER], 0)],
                         "rate", json_amount((uint64_t)MIN(growing->trend.rate, 1e18)), "trend",
                         trend_names[growing->trend.kind]));
  }
  return array;
}

static json_t *json_processes(struct builder *builder) {
  const struct profile *profile = builder->analyses[AFTER]->profile;
  g_autoptr(GPtrArray) order = rank_processes(profile);
  json_t *array = json_array();
  for (size_t rank = 0; profile->has_extension && rank < MIN(order->len, PROCESS_LIMIT); rank++) {
    const struct process *process = order->pdata[rank];
    g_autofree char *end = describe_end(process), *command = printable(process->command ?: "");
    json_array_append_new(
        array,
        json_pack("{si ss so? so? ss}", "number", process_number(builder, process), "command",
                  command, "peak", is_unrecorded(profile) ? NULL : json_amount(process->peak_bytes),
                  "allocations", is_unrecorded(profile) ? NULL : json_amount(process->allocations),
                  "end", end ?: ""));
  }
  return array;
}

static struct text_list new_text_list(void) {
  return (struct text_list){json_array(), g_hash_table_new(NULL, NULL)};
}

static json_t *json_heap(const struct analysis *const analyses[SIDES]) {
  const struct analysis *analysis = analyses[AFTER];
  const struct profile *profile = analysis->profile;
  g_autoptr(GArray) chosen = g_array_new(FALSE, FALSE, sizeof(enum metric));
  g_autoptr(GHashTable) call_numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autofree uint32_t *row_numbers = g_new0(uint32_t, profile->stacks->len + 1);
  const struct growth *found = analysis->growth;
  struct builder builder = {analyses,        analyses[BEFORE] ? BEFORE : AFTER,
                            chosen,          new_text_list(),
                            new_text_list(), new_text_list(),
                            json_array(),    json_array(),
                            call_numbers,    .row_numbers = row_numbers};
  FOR_EACH_SIDE(side, &builder) {
    builder.known_calls[side] = g_new0(uint32_t, analyses[side]->symbols.calls->len);
    builder.site_numbers[side] = g_new0(uint32_t, analyses[side]->sites->len);
  }
  g_autoptr(GPtrArray) summary = summarize(analysis);
  json_t *heap = json_pack(
      "{ss? so so so so so so so sb}", "pool",
      profile->pool_name ? printable_interned(profile->pool_name) : NULL, "metrics",
      choose_metrics(&builder), "summary", json_texts(summary), "texts", builder.texts.array,
      "calls", builder.calls, "sites", builder.sites, "threads", builder.threads.array,
      "processNames", builder.processes.array, "hasProcessesApart",
      profile->options.processes && analyses[builder.first_side]->profile->options.processes);
  json_object_set_new(heap, "types", json_type_rows(&builder));
  json_object_set_new(heap, "isInspected", json_boolean(is_inspected(profile)));
  json_object_set_new(heap, "processes", json_processes(&builder));
  add_sites(&builder);
  json_object_set_new(heap, "stacks", json_stacks(&builder));
  json_object_update_new(
      heap, json_pack("{so so so so so so}", "series", json_series(&builder, found), "growing",
                      json_growing(&builder, found), "timeline", json_timeline(&builder),
                      "resident", json_rss_samples(profile), "findings", json_findings(&builder),
                      "notes", json_notes(&builder)));
  FOR_EACH_SIDE(side, &builder) {
    g_free(builder.known_calls[side]);
    g_free(builder.site_numbers[side]);
  }
  g_hash_table_unref(builder.texts.numbers);
  g_hash_table_unref(builder.threads.numbers);
  g_hash_table_unref(builder.processes.numbers);
  return heap;
}

json_t *html_data(const struct export_job *job) {
  json_t *heaps = json_pack("[o]", json_heap(job->analyses));
  const GPtrArray *pools = job->analyses[AFTER]->pools;
  for (size_t index = 0; index < pools->len; index++)
    json_array_append_new(heaps, json_heap((const struct analysis *[]){NULL, pools->pdata[index]}));
  return json_pack("{ss ss? ss so}", "name", printable_interned(job->name), "baseline",
                   job->baseline ? printable_interned(job->baseline) : NULL, "firstMetric",
                   metrics[job_metric(job, usual_metric(job->analyses[AFTER]->profile))].name,
                   "heaps", heaps);
}
