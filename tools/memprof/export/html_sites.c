#include "export/html_builder.h"
#include "views/idle.h"
#include "views/sizes.h"
#include "views/terminal.h"

enum { SITE_LIMIT = 10000, HISTOGRAM_CELLS = 128 };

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
      "{so so so? so? so? so}", "sizes", json_sizes(analysis, site), "size",
      json_spread(profile, mib.min_size, (double)mib.total_size / count, mib.max_size), "lifetime",
      profile->run.flags & MEMPROF_RUN_LIVES_MISSING
          ? NULL
          : json_spread(profile, mib.min_lifetime, (double)mib.total_lifetime / count,
                        mib.max_lifetime),
      "density",
      has_density ? json_real((double)mib.total_access_count / (double)MAX(mib.total_size, 1))
                  : NULL,
      "lifetimeDensity", has_density ? json_real(mean_lifetime_density(&mib)) : NULL, "histogram",
      json_histogram(analysis, site));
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
    print_remark(&plain, "Lost: %s %s", bytes_in_words(site->values[METRIC_LOST]).text, losses);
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

static void append_site(struct builder *builder, json_int_t call, json_t *blocks, json_t *remarks) {
  json_array_append_new(
      builder->sites, json_pack("{sI so so}", "call", call, "blocks", blocks, "remarks", remarks));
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
  for (uint32_t rank = 0; rank < order->len; rank++) {
    const struct site_pair *pair =
        &g_array_index(pairs, struct site_pair, g_array_index(order, struct weighted, rank).number);
    const struct site *const *sites = pair->sites;
    FOR_EACH_SIDE(side, builder) {
      if (sites[side])
        builder->site_numbers[side][sites[side] - analysis_site(builder->analyses[side], 0)] =
            MIN(rank, SITE_LIMIT);
    }
    enum side named = pair_side(pair);
    g_assert(sites[named]);
    if (rank < SITE_LIMIT)
      append_site(
          builder, call_number(builder, named, sites[named]->call),
          json_blocks(builder->analyses[named], sites[named]),
          json_remarks(builder->analyses[named], named == AFTER ? all : NULL, sites[named]));
  }
  builder->pruned_sites = order->len - MIN(order->len, SITE_LIMIT);
  if (builder->pruned_sites)
    append_site(builder, placeholder_number(builder, "(pruned sites)"), json_null(), json_array());
}
