#include "export/html_builder.h"
#include "views/idle.h"
#include "views/sizes.h"
#include "views/terminal.h"
#include "views/types.h"

enum { SITE_LIMIT = 10000, TYPE_LIMIT = 100, HISTOGRAM_CELLS = 128 };

static json_t *json_values(const struct builder *builder, const uint64_t *values) {
  json_t *array = json_array();
  for (size_t index = 0; index < builder->metrics->len; index++)
    json_array_append_new(
        array,
        json_amount(values ? values[g_array_index(builder->metrics, enum metric, index)] : 0));
  return array;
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
      add_to(&sum, g_array_index(buckets, uint64_t, bucket));
    json_array_append_new(cells, json_amount(sum));
  }
  return json_pack("{so so}", "cellBytes", json_amount(per_cell * MEMPROF_BUCKET_BYTES), "cells",
                   cells);
}

// A sampled profile gives a mean, but no minimum or maximum.
static json_t *json_spread(const struct profile *profile, uint64_t least, double mean,
                           uint64_t most) {
  return profile->run.sample_interval
             ? json_pack("[nfn]", mean)
             : json_pack("[ofo]", json_amount(least), mean, json_amount(most));
}

static json_t *json_blocks(const struct analysis *analysis, const struct site *site) {
  const struct profile *profile = analysis->profile;
  const struct mp_mib mib = site_totals(analysis, site).sum.mib;
  if (!mib.alloc_count || is_unrecorded(profile))
    return json_null();
  const double count = (double)mib.alloc_count;
  bool has_density = metric_is_in(profile, METRIC_COLD);
  return json_pack(
      "{so so so? so? so? so so}", "sizes", json_sizes(analysis, site), "size",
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

// The lines that the text report prints under the site: what it has lost, and its retention path.
static json_t *json_remarks(const struct analysis *analysis, struct retention_paths *all,
                            const struct site *site) {
  g_autofree char *text = NULL;
  size_t size;
  const struct terminal plain = {open_memstream(&text, &size), "", "", "", ""};
  if (analysis_call(analysis, site->call)->is_label)
    print_remark(&plain, "%s, found by an inspection, so without a stack",
                 count_of(site_totals(analysis, site).leaked_blocks, "live block").text);
  if (site->values[METRIC_IDLE]) {
    g_autofree char *share = describe_idle(analysis, site);
    print_remark(&plain, "Idle: ~%s %s", bytes_in_words(site->values[METRIC_IDLE]).text, share);
  }
  if (site->values[METRIC_LOST]) {
    const struct totals totals = site_totals(analysis, site);
    g_autofree char *losses = describe_losses(&totals.losses);
    print_remark(&plain, "Lost: %s", losses);
    print_cause_of_loss(&plain, analysis, site);
  }
  if (all && site->values[METRIC_RETAINED]) {
    all->last_shown = NULL;
    print_retention_path(&plain, analysis, all, site);
  }
  fclose(plain.stream);
  g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
  json_t *array = json_array();
  for (char **line = lines; *line && **line; line++)
    json_array_append_new(array, json_string(g_strchug(*line)));
  return array;
}

// The site's types, largest first, as numbers of texts.
static json_t *json_type_names(struct builder *builder, const struct analysis *analysis,
                               const struct site *site) {
  g_autoptr(GArray) sums = sum_by_type(analysis, site, typed_metric(analysis));
  json_t *array = json_array();
  for (size_t index = 0; index < MIN(sums->len, TYPE_LIMIT); index++)
    json_array_append_new(
        array,
        json_integer(text_number(&builder->texts, g_array_index(sums, struct type_sum, index).name
                                                      ?: block_type_name(NULL))));
  return array;
}

json_t *json_type_rows(struct builder *builder) {
  const struct analysis *analysis = builder->analyses[AFTER];
  g_autoptr(GArray) sums = sum_by_type(analysis, NULL, typed_metric(analysis));
  json_t *array = json_array();
  for (size_t index = 0; index < MIN(sums->len, TYPE_LIMIT); index++) {
    const struct type_sum *sum = &g_array_index(sums, struct type_sum, index);
    json_array_append_new(array, json_pack("{ss so}", "name", sum->name ?: block_type_name(NULL),
                                           "values", json_values(builder, sum->values)));
  }
  return array;
}

static void append_site(struct builder *builder, json_int_t call, const uint64_t *before,
                        const uint64_t *after, json_t *blocks, json_t *remarks, json_t *types) {
  json_array_append_new(builder->sites, json_pack("{sI so so so so so}", "call", call, "old",
                                                  json_values(builder, before), "values",
                                                  json_values(builder, after), "blocks", blocks,
                                                  "remarks", remarks, "types", types));
}

static GArray *all_pairs(const struct builder *builder) {
  if (builder->first_side == BEFORE)
    return pair_sites(builder->analyses);
  GArray *pairs = g_array_new(FALSE, FALSE, sizeof(struct site_pair));
  for (size_t number = 0; number < builder->analyses[AFTER]->sites->len; number++)
    g_array_append_vals(
        pairs,
        (&(struct site_pair){.sites[AFTER] = analysis_site(builder->analyses[AFTER], number)}), 1);
  return pairs;
}

void add_sites(struct builder *builder) {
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

  g_autoptr(retention_paths) all =
      builder->analyses[AFTER]->retained ? retention_paths_new(builder->analyses[AFTER]) : NULL;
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
        add_to(&rest[side][metric], pair_value(pair, side, metric));
    }
    enum side named = pair_side(pair);
    g_assert(sites[named]);
    if (rank < SITE_LIMIT)
      append_site(builder, call_number(builder, named, sites[named]->call),
                  sites[BEFORE] ? sites[BEFORE]->values : NULL,
                  sites[AFTER] ? sites[AFTER]->values : NULL,
                  json_blocks(builder->analyses[named], sites[named]),
                  json_remarks(builder->analyses[named], named == AFTER ? all : NULL, sites[named]),
                  json_type_names(builder, builder->analyses[named], sites[named]));
  }
  builder->pruned_sites = order->len - MIN(order->len, SITE_LIMIT);
  if (builder->pruned_sites)
    append_site(builder, placeholder_number(builder, "(pruned sites)"), rest[BEFORE], rest[AFTER],
                json_null(), json_array(), json_array());
}
