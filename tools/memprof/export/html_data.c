// Builds the JSON that the HTML report shows; html/data.js gives its shape.
//
// Invariant: its size is bounded. Past a limit, the smallest sites and stacks are summed into
//            "(pruned)" entries, so every total stays exact, and a note says how many there were.

#include "export/html_builder.h"
#include "support/text.h"
#include "views/metric_words.h"

// What the report has left out to stay small.
static json_t *json_notes(const struct builder *builder) {
  json_t *array = json_array();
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
    if ((!metric_adds_up(metric) && builder->first_side == BEFORE) ||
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

static struct text_list new_text_list(void) {
  return (struct text_list){json_array(), g_hash_table_new(NULL, NULL)};
}

static struct builder builder_new(const struct analysis *const analyses[SIDES],
                                  struct selection_budget *budget) {
  struct builder builder = {.analyses = analyses,
                            .first_side = analyses[BEFORE] ? BEFORE : AFTER,
                            .metrics = g_array_new(FALSE, FALSE, sizeof(enum metric)),
                            .budget = budget,
                            .texts = new_text_list(),
                            .threads = new_text_list(),
                            .processes = new_text_list(),
                            .scopes = new_text_list(),
                            .types = new_text_list(),
                            .calls = json_array(),
                            .sites = json_array(),
                            .scope_paths = json_pack("[[]]"),
                            .block_types = g_ptr_array_new(),
                            .process_labels = g_hash_table_new(NULL, NULL),
                            .call_numbers =
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
  FOR_EACH_SIDE(side, &builder) {
    const struct profile *profile = analyses[side]->profile;
    builder.known_calls[side] = g_new0(uint32_t, analyses[side]->symbols.calls->len);
    builder.known_paths[side] = g_new0(uint32_t, profile->scopes.paths->len + 1);
    builder.site_numbers[side] = g_new0(uint32_t, analyses[side]->sites->len);
    builder.row_numbers[side] = g_new0(uint32_t, profile->stacks->len + 1);
  }
  return builder;
}

// Frees all but the JSON arrays, which the heap's object has taken.
static void builder_clear(struct builder *builder) {
  FOR_EACH_SIDE(side, builder) {
    g_free(builder->known_calls[side]);
    g_free(builder->known_paths[side]);
    g_free(builder->site_numbers[side]);
    g_free(builder->row_numbers[side]);
  }
  GHashTable *tables[] = {builder->texts.numbers,     builder->threads.numbers,
                          builder->processes.numbers, builder->scopes.numbers,
                          builder->types.numbers,     builder->process_labels,
                          builder->call_numbers};
  for (size_t index = 0; index < G_N_ELEMENTS(tables); index++)
    g_hash_table_unref(tables[index]);
  g_ptr_array_unref(builder->block_types);
  g_array_unref(builder->metrics);
}

static json_t *json_heap(const struct analysis *const analyses[SIDES],
                         struct selection_budget *budget) {
  const struct profile *profile = analyses[AFTER]->profile;
  struct builder builder = builder_new(analyses, budget);
  json_t *heap = json_pack(
      "{ss? so so so so so so so so so sb sb sb}", "pool",
      profile->pool_name ? printable_interned(profile->pool_name) : NULL, "metrics",
      choose_metrics(&builder), "texts", builder.texts.array, "calls", builder.calls, "sites",
      builder.sites, "threads", builder.threads.array, "processNames", builder.processes.array,
      "scopes", builder.scopes.array, "scopePaths", builder.scope_paths, "typeNames",
      builder.types.array, "hasProcessesApart",
      profile->options.processes && analyses[builder.first_side]->profile->options.processes,
      "isInspected", is_inspected(profile), "isFiltered", has_filters(analyses[AFTER]->options));
  json_object_set_new(heap, "peak", json_amount(analyses[AFTER]->totals.values[METRIC_PEAK]));
  json_object_set_new(heap, "processes", json_processes(&builder));
  add_sites(&builder);
  json_object_set_new(heap, "stacks", json_stacks(&builder));
  json_object_set_new(heap, "types", json_type_choices(&builder));
  json_object_set_new(heap, "scopePeaks", json_scope_peaks(&builder));
  json_object_set_new(heap, "series", json_series(&builder));
  json_object_set_new(heap, "rssChange", json_rss_change(&builder));
  json_object_set_new(heap, "parts", json_parts(&builder, heap));
  json_object_set_new(heap, "notes", json_notes(&builder));
  builder_clear(&builder);
  return heap;
}

json_t *html_data(const struct export_job *job) {
  struct selection_budget budget = {.inputs = job->analyses[AFTER]->inputs};
  json_t *heaps = json_pack("[o]", json_heap(job->analyses, &budget));
  const GPtrArray *pools = job->analyses[AFTER]->pools;
  for (size_t index = 0; index < pools->len; index++)
    json_array_append_new(
        heaps, json_heap((const struct analysis *[]){NULL, pools->pdata[index]}, &budget));
  json_t *inputs = json_array();
  for (char *const *word = job->inputs; *word; word++)
    json_array_append_new(inputs, json_string(printable_interned(*word)));
  return json_pack("{so ss? ss so}", "inputs", inputs, "baseline",
                   job->baseline ? printable_interned(job->baseline) : NULL, "firstMetric",
                   metrics[job_metric(job, usual_metric(job->analyses[AFTER]->profile))].name,
                   "heaps", heaps);
}
