#include "export/page_data.h"

#include "analysis/findings.h"
#include "analysis/resident.h"
#include "analysis/summary.h"
#include "views/diff.h"
#include "views/json_parts.h"

#include <string.h>

enum {
  SITE_LIMIT = 2000,
  STACK_BYTES_LIMIT = 4 << 20, // Of JSON, with the calls and names that the stacks bring along.
  NAME_LIMIT = 300,            // Characters.
  HISTOGRAM_CELLS = 128,
  FINDINGS_OF_A_KIND = 5,
};

// A site or a stack, by its largest share of any metric.
struct weighted {
  double weight;
  uint32_t number;
  enum side side;
};

struct builder {
  const struct analysis *const *analyses;
  enum side first_side;
  GArray *metrics;
  json_t *texts, *calls, *sites, *stacks;
  GHashTable *text_numbers;
  size_t bytes;
  uint32_t *call_numbers[SIDES];           // On the page, plus 1, by place.
  uint32_t *site_numbers[SIDES];           // On the page. The last on the page may stand for many.
  uint64_t (*pruned)[SIDES][METRIC_COUNT]; // By site on the page.
  size_t pruned_sites, pruned_stacks;
};

#define FOR_EACH_SIDE(side, builder)                                                               \
  for (enum side side = (builder)->first_side; (side) < SIDES; (side)++)

static json_t *json_values(const struct builder *builder, const uint64_t *values) {
  json_t *array = json_array();
  for (size_t index = 0; index < builder->metrics->len; index++)
    json_array_append_new(
        array,
        json_amount(values ? values[g_array_index(builder->metrics, enum metric, index)] : 0));
  return array;
}

static json_int_t text_number(struct builder *builder, const char *text) {
  size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(builder->text_numbers, text));
  if (!number) {
    g_autofree char *cut = g_utf8_substring(text, 0, MIN(g_utf8_strlen(text, -1), NAME_LIMIT));
    json_array_append_new(builder->texts, json_string(cut));
    builder->bytes += strlen(cut) + 16;
    number = json_array_size(builder->texts);
    g_hash_table_insert(builder->text_numbers, (char *)text, GSIZE_TO_POINTER(number));
  }
  return (json_int_t)number - 1;
}

static json_int_t add_call(struct builder *builder, const char *name, const char *place, int line,
                           enum origin origin) {
  json_array_append_new(builder->calls, json_pack("[IIii]", text_number(builder, name),
                                                  text_number(builder, place), line, origin));
  builder->bytes += 24;
  return (json_int_t)json_array_size(builder->calls) - 1;
}

static json_int_t call_number(struct builder *builder, enum side side, uint32_t number) {
  const struct call *call = analysis_call(builder->analyses[side], number);
  struct call_role role = builder->analyses[side]->call_roles[number];
  uint32_t *known = &builder->call_numbers[side][role.place];
  if (!*known) {
    const char *name = builder->first_side == BEFORE ? name_across_builds(call->name) : call->name;
    *known =
        (uint32_t)add_call(builder, name, call->file ?: call->module, call->line, role.origin) + 1;
  }
  return *known - 1;
}

static double weight_of(const struct analysis *analysis, const uint64_t *values) {
  double weight = 0;
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    if (metric_adds_up(metric) && analysis->totals.values[metric])
      weight = MAX(weight, (double)values[metric] / (double)analysis->totals.values[metric]);
  return weight;
}

static int heavier_first(const void *left, const void *right) {
  const struct weighted *first = left, *second = right;
  return (first->weight < second->weight) - (first->weight > second->weight);
}

static json_t *json_histogram(const struct analysis *analysis, const struct site *site) {
  g_autoptr(GArray) buckets = site_histogram(analysis, site);
  if (!buckets->len)
    return json_null();
  size_t per_cell = (buckets->len - 1) / HISTOGRAM_CELLS + 1;
  json_t *cells = json_array();
  for (size_t bucket = 0; bucket < buckets->len;) {
    uint64_t sum = 0;
    for (size_t end = MIN(bucket + per_cell, buckets->len); bucket < end; bucket++)
      sum = saturating_add(sum, g_array_index(buckets, uint64_t, bucket));
    json_array_append_new(cells, json_amount(sum));
  }
  return json_pack("{so so}", "cellBytes", json_amount(per_cell * MEMPROF_BUCKET_BYTES), "cells",
                   cells);
}

// A sample has a mean, and no extremes.
static json_t *json_spread(const struct profile *profile, uint64_t least, double mean,
                           uint64_t most) {
  return profile->run.sample_interval
             ? json_pack("[nfn]", mean)
             : json_pack("[ofo]", json_amount(least), mean, json_amount(most));
}

static json_t *json_blocks(const struct analysis *analysis, const struct site *site) {
  const struct profile *profile = analysis->profile;
  const struct mp_mib mib = site_totals(analysis, site).sum.mib;
  if (!mib.alloc_count)
    return json_null();
  const double count = (double)mib.alloc_count;
  bool has_density = metric_is_in(profile, METRIC_COLD, NULL);
  return json_pack(
      "{so so? so? so? so so}", "size",
      json_spread(profile, mib.min_size, (double)mib.total_size / count, mib.max_size), "lifetime",
      profile->run.flags & MEMPROF_RUN_LIVES_MISSING
          ? NULL
          : json_spread(profile, mib.min_lifetime, (double)mib.total_lifetime / count,
                        mib.max_lifetime),
      "density",
      has_density ? json_real((double)mib.total_access_count / (double)MAX(mib.total_size, 1))
                  : NULL,
      "lifetimeDensity", has_density ? json_real(mean_lifetime_density(&mib)) : NULL, "stacks",
      json_amount(site->stack_count), "histogram", json_histogram(analysis, site));
}

static void append_site(struct builder *builder, json_int_t call, const uint64_t *before,
                        const uint64_t *after, json_t *blocks) {
  json_array_append_new(builder->sites, json_pack("{sI so so so}", "call", call, "old",
                                                  json_values(builder, before), "values",
                                                  json_values(builder, after), "blocks", blocks));
}

static GArray *all_pairs(const struct builder *builder) {
  if (builder->first_side == BEFORE)
    return pair_sites(builder->analyses);
  GArray *pairs = g_array_new(FALSE, FALSE, sizeof(struct site_pair));
  for (size_t number = 0; number < builder->analyses[AFTER]->sites->len; number++)
    g_array_append_vals(
        pairs,
        (&(struct site_pair){{NULL, analysis_site(builder->analyses[AFTER], number)}, false}), 1);
  return pairs;
}

static void add_sites(struct builder *builder) {
  g_autoptr(GArray) pairs = all_pairs(builder);
  g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(struct weighted));
  for (uint32_t number = 0; number < pairs->len; number++) {
    struct weighted entry = {0, number, AFTER};
    FOR_EACH_SIDE(side, builder) {
      const struct site *site = g_array_index(pairs, struct site_pair, number).sites[side];
      entry.weight = MAX(entry.weight, site ? weight_of(builder->analyses[side], site->values) : 0);
    }
    g_array_append_val(order, entry);
  }
  g_array_sort(order, heavier_first);

  uint64_t rest[SIDES][METRIC_COUNT] = {{0}};
  for (uint32_t rank = 0; rank < order->len; rank++) {
    const struct site_pair *pair =
        &g_array_index(pairs, struct site_pair, g_array_index(order, struct weighted, rank).number);
    const struct site *const *sites = pair->sites;
    FOR_EACH_SIDE(side, builder) {
      if (sites[side])
        builder->site_numbers[side][sites[side] - analysis_site(builder->analyses[side], 0)] =
            MIN(rank, SITE_LIMIT);
      for (enum metric metric = 0; rank >= SITE_LIMIT && metric < METRIC_COUNT; metric++)
        rest[side][metric] = saturating_add(rest[side][metric], pair_value(pair, side, metric));
    }
    enum side named = pair_side(pair);
    g_assert(sites[named]);
    if (rank < SITE_LIMIT)
      append_site(builder, call_number(builder, named, sites[named]->call),
                  sites[BEFORE] ? sites[BEFORE]->values : NULL,
                  sites[AFTER] ? sites[AFTER]->values : NULL,
                  json_blocks(builder->analyses[named], sites[named]));
  }
  builder->pruned_sites = order->len - MIN(order->len, SITE_LIMIT);
  if (builder->pruned_sites)
    append_site(builder, add_call(builder, "(pruned sites)", "", 0, ORIGIN_USER), rest[BEFORE],
                rest[AFTER], json_null());
}

static void append_stack(struct builder *builder, uint32_t site, enum side side, uint64_t cut,
                         const uint64_t *values, json_t *calls) {
  builder->bytes += 80 + 7 * json_array_size(calls);
  json_array_append_new(builder->stacks, json_pack("[iiioo]", site, side == BEFORE, cut != 0,
                                                   json_values(builder, values), calls));
}

static void read_values(const struct analysis *analysis, uint32_t stack, uint64_t *values) {
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    values[metric] = stack_value(analysis, stack, metric);
}

static void add_stack(struct builder *builder, enum side side, uint32_t stack) {
  const struct analysis *analysis = builder->analyses[side];
  uint32_t site = builder->site_numbers[side][analysis->stack_roles[stack].site];
  uint64_t values[METRIC_COUNT];
  read_values(analysis, stack, values);
  if (builder->bytes > STACK_BYTES_LIMIT) {
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
      builder->pruned[site][side][metric] =
          saturating_add(builder->pruned[site][side][metric], values[metric]);
    builder->pruned_stacks++;
    return;
  }
  g_autoptr(GArray) calls = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  stack_calls(analysis, stack, calls);
  json_t *numbers = json_array();
  for (size_t index = 0; index < calls->len; index++)
    json_array_append_new(
        numbers, json_integer(call_number(builder, side, g_array_index(calls, uint32_t, index))));
  append_stack(builder, site, side, profile_stack(analysis->profile, stack)->figures.flags, values,
               numbers);
}

static void add_stacks(struct builder *builder) {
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
  for (size_t rank = 0; rank < order->len; rank++)
    add_stack(builder, g_array_index(order, struct weighted, rank).side,
              g_array_index(order, struct weighted, rank).number);

  json_int_t stand_in = add_call(builder, "(pruned stacks)", "", 0, ORIGIN_USER);
  for (uint32_t site = 0; site < json_array_size(builder->sites); site++)
    FOR_EACH_SIDE(side, builder) {
      if (builder->pruned[site][side][METRIC_ALLOCATIONS] ||
          builder->pruned[site][side][METRIC_MAPPED])
        append_stack(builder, site, side, 0, builder->pruned[site][side],
                     json_pack("[OI]",
                               json_object_get(json_array_get(builder->sites, site), "call"),
                               stand_in));
    }
}

static json_t *json_timeline(const struct builder *builder) {
  const struct analysis *analysis = builder->analyses[AFTER];
  const GArray *timeline = analysis->profile->timeline;
  json_t *moments = json_array();
  size_t step = timeline->len / 1024 + 1; // More than a runtime writes.
  for (size_t index = 0; index < timeline->len; index += step) {
    const struct memprof_moment *moment = &g_array_index(timeline, struct memprof_moment, index);
    json_t *shares = json_array();
    for (const struct memprof_share *share = moment->largest;
         share < moment->largest + MEMPROF_MOMENT_STACKS; share++)
      if (share->bytes && analysis->stack_roles[share->stack_id].site != NONE)
        json_array_append_new(
            shares,
            json_pack("[io]",
                      builder->site_numbers[AFTER][analysis->stack_roles[share->stack_id].site],
                      json_amount(share->bytes)));
    json_array_append_new(moments, json_pack("{so so so so}", "time", json_amount(moment->time),
                                             "heap", json_amount(moment->heap_size), "rss",
                                             json_amount(moment->resident_size), "shares", shares));
  }
  return json_pack("{so so so}", "moments", moments, "peakTime",
                   json_amount(analysis->profile->run.peak_time), "peak",
                   json_amount(analysis->profile->highest_peak));
}

static json_t *json_pictures(const struct profile *profile) {
  json_t *names = json_array(), *pictures = json_array();
  const GArray *list = profile->resident.pictures;
  for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++)
    json_array_append_new(names, json_string(resident_part_names[part]));
  for (size_t index = 0; index < list->len; index += list->len / 1024 + 1) {
    const struct memprof_picture *picture = &g_array_index(list, struct memprof_picture, index);
    json_t *parts = json_array();
    for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++)
      json_array_append_new(parts, json_amount(picture->parts[part]));
    json_array_append_new(pictures,
                          json_pack("{so so}", "time", json_amount(picture->time), "parts", parts));
  }
  return json_pack("{so so}", "names", names, "pictures", pictures);
}

static json_t *json_findings(const struct builder *builder) {
  const struct analysis *analysis = builder->analyses[AFTER];
  g_autoptr(GArray) findings = find_findings(analysis, FINDINGS_OF_A_KIND);
  json_t *array = json_array();
  for (size_t index = 0; index < findings->len; index++) {
    const struct finding *finding = &g_array_index(findings, struct finding, index);
    json_array_append_new(
        array, json_pack("{si ss}", "site",
                         builder->site_numbers[AFTER][finding->site - analysis_site(analysis, 0)],
                         "text", finding->text));
  }
  return array;
}

static json_t *json_notes(const struct builder *builder) {
  g_autoptr(GPtrArray) notes = builder->first_side == BEFORE
                                   ? notes_of_both(builder->analyses)
                                   : g_ptr_array_ref(builder->analyses[AFTER]->notes);
  json_t *array = json_texts(notes);
  if (builder->pruned_stacks || builder->pruned_sites)
    json_array_append_new(
        array,
        json_sprintf(
            "To keep this page small, the %s lightest stacks are summed under \"(pruned stacks)\" "
            "and the %s lightest sites under \"(pruned sites)\". Totals are still exact.",
            count_in_words(builder->pruned_stacks).text,
            count_in_words(builder->pruned_sites).text));
  return array;
}

static json_t *choose_metrics(struct builder *builder) {
  const struct profile *profile = builder->analyses[AFTER]->profile;
  json_t *array = json_array();
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
    if (!metric_adds_up(metric) || !metric_is_in(profile, metric, NULL) ||
        !metric_is_in(builder->analyses[builder->first_side]->profile, metric, NULL))
      continue;
    g_array_append_val(builder->metrics, metric);
    json_array_append_new(
        array, json_pack("{sb ss ss sb}", "isEstimate", *estimate_mark(profile, metric), "name",
                         metrics[metric].name, "title", metric_title(profile, metric), "isBytes",
                         metrics[metric].is_bytes));
  }
  return array;
}

json_t *page_data(const struct export_job *job) {
  const struct analysis *analysis = job->analyses[AFTER];
  g_autoptr(GArray) chosen = g_array_new(FALSE, FALSE, sizeof(enum metric));
  g_autoptr(GHashTable) text_numbers = g_hash_table_new(NULL, NULL);
  struct builder builder = {.analyses = job->analyses,
                            .first_side = job->analyses[BEFORE] ? BEFORE : AFTER,
                            .metrics = chosen,
                            .texts = json_array(),
                            .calls = json_array(),
                            .sites = json_array(),
                            .stacks = json_array(),
                            .text_numbers = text_numbers,
                            .pruned = g_malloc0_n(SITE_LIMIT + 1, sizeof *builder.pruned)};
  FOR_EACH_SIDE(side, &builder) {
    builder.call_numbers[side] = g_new0(uint32_t, job->analyses[side]->symbols.calls->len);
    builder.site_numbers[side] = g_new0(uint32_t, job->analyses[side]->sites->len);
  }
  json_t *metric_list = choose_metrics(&builder);
  add_sites(&builder);
  add_stacks(&builder);

  g_autoptr(GPtrArray) summary = summarize(analysis);
  json_t *data = json_pack(
      "{sb so ss so so so so so so so so so}", "isComparison", builder.first_side == BEFORE,
      "resident", json_pictures(analysis->profile), "firstMetric",
      metrics[job_metric(job, usual_metric(analysis->profile))].name, "metrics", metric_list,
      "summary", json_texts(summary), "notes", json_notes(&builder), "findings",
      json_findings(&builder), "timeline", json_timeline(&builder), "texts", builder.texts, "calls",
      builder.calls, "sites", builder.sites, "stacks", builder.stacks);
  FOR_EACH_SIDE(side, &builder) {
    g_free(builder.call_numbers[side]);
    g_free(builder.site_numbers[side]);
  }
  g_free(builder.pruned);
  return data;
}
