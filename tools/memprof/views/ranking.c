#include "views/ranking.h"

#include "support/text.h"
#include "views/findings.h"
#include "views/idle.h"
#include "views/sizes.h"
#include "views/types.h"

// As many ranges of sizes as fit on a line.
enum { SIZE_RANGES_SHOWN = 4 };

static uint64_t cold_blocks(const struct analysis *analysis, const struct site *site) {
  uint64_t blocks = 0;
  FOR_EACH_STACK_OF(stack, analysis, site) {
    if (stack_value(analysis, stack, METRIC_COLD))
      add_to(&blocks, MEASURE(analysis->profile, stack, mib.alloc_count));
  }
  return blocks;
}

static char *remark_on(const struct analysis *analysis, const struct site *site,
                       enum metric metric) {
  struct totals totals = site_totals(analysis, site);
  const struct mp_mib *mib = &totals.sum.mib;
  if (metric == METRIC_LOST)
    return describe_losses(&totals.losses);
  if (metric == METRIC_IDLE)
    return describe_idle(analysis, site);
  if (metric == METRIC_MAPPED && totals.sum.mapping_name)
    return g_strdup_printf("(named %s)", printable_interned(totals.sum.mapping_name));
  if (metric == METRIC_MAPPED || metric == METRIC_RETAINED)
    return g_strdup("");
  uint64_t blocks = metric == METRIC_PEAK     ? totals.sum.figures.peak_blocks
                    : metric == METRIC_LEAKED ? totals.leaked_blocks
                    : metric == METRIC_COLD   ? cold_blocks(analysis, site)
                                              : mib->alloc_count;
  const struct label label = common_label(analysis, site);
  if (metric == METRIC_LEAKED && is_inspected(analysis->profile) && label.type &&
      label.min_size == label.max_size && analysis->options->grouping != BY_SIZE)
    return g_strdup_printf("(%s of %s)", count_of(blocks, "block").text,
                           bytes_in_words(label.min_size).text);
  if (metric != METRIC_ALLOCATIONS && metric != METRIC_TEMPORARY)
    return g_strdup_printf("(%s)", count_of(blocks, "block").text);
  if (analysis->profile->run.sample_interval)
    return g_strdup_printf("(~%s on average)", bytes_in_words(mib->total_size / blocks).text);
  if (mib->min_size == mib->max_size)
    return g_strdup_printf("(%s each)", bytes_in_words(mib->min_size).text);
  g_autofree char *commonest = describe_sizes(analysis, site, 1);
  return g_strdup_printf("(%s to %s each%s%s)", bytes_in_words(mib->min_size).text,
                         bytes_in_words(mib->max_size).text, commonest ? "; " : "",
                         commonest ?: "");
}

void print_ranked_site(const struct terminal *terminal, const struct analysis *analysis,
                       const struct site *site, enum metric metric, struct retention_paths *all,
                       bool brief) {
  const uint64_t total = analysis->totals.values[metric];
  const bool marks_untyped = !is_short(terminal) && metric != METRIC_MAPPED &&
                             typed_value(analysis, typed_metric(analysis));
  g_autofree char *remark = remark_on(analysis, site, metric);
  g_autofree char *figure = g_strdup_printf("%s%s %6s", estimate_mark(analysis->profile, metric),
                                            amount_in_words(metric, site->values[metric]).text,
                                            share_in_words(site->values[metric], total).text);
  g_autofree char *types = describe_types(analysis, site),
                  *ending = g_strconcat(remark, *remark ? "  " : "", "type unknown", NULL);
  print_site_line(terminal, figure, analysis, site,
                  marks_untyped && !types && !is_named_by_group(analysis, site) ? ending : remark);
  g_autofree char *sizes = brief ? NULL : describe_sizes(analysis, site, SIZE_RANGES_SHOWN);
  if (sizes)
    print_remark(terminal, "(of all its allocations, %s)", sizes);
  uint32_t stack = heaviest_stack(analysis, site, metric);
  if (!all || !brief)
    print_callers(terminal, analysis, stack, brief);
  if (!brief && site->stack_count > 1 && !label_of_stack(analysis->profile, stack))
    print_remark(terminal, "(the heaviest of %s stacks, with %s; --group stack lists each)",
                 count_in_words(site->stack_count).text,
                 amount_in_words(metric, stack_value(analysis, stack, metric)).text);
  if (all)
    print_retention_path(terminal, analysis, all, site);
  if (metric == METRIC_LOST)
    print_cause_of_loss(terminal, analysis, site);
}

void print_ranking(const struct terminal *terminal, const struct analysis *analysis,
                   enum metric metric, size_t top, bool brief) {
  g_autoptr(GPtrArray) ranking = rank_sites(analysis, metric, 0);
  uint64_t total = analysis->totals.values[metric], rest = total;
  print_heading(terminal, metric_title(analysis->profile, metric));
  if (!total)
    fputs("  None.\n", terminal->stream);
  g_autoptr(retention_paths) all = metric == METRIC_RETAINED ? retention_paths_new(analysis) : NULL;
  size_t shown = top ? MIN(top, ranking->len) : ranking->len;
  for (size_t index = 0; index < shown; index++) {
    const struct site *site = ranking->pdata[index];
    print_ranked_site(terminal, analysis, site, metric, all, brief);
    rest -= MIN(rest, site->values[metric]);
  }
  if (shown < ranking->len && !brief && (all || analysis->options->grouping == BY_SCOPE))
    fprintf(terminal->stream, "%18s  and %s more; see --top\n", "",
            count_in_words(ranking->len - shown).text);
  else if (shown < ranking->len && !brief)
    fprintf(terminal->stream, "%11s %6s  in %s more; see --top\n",
            amount_in_words(metric, rest).text, share_in_words(rest, total).text,
            count_in_words(ranking->len - shown).text);
}

void print_findings(const struct terminal *terminal, const struct analysis *analysis,
                    const char *heading, const GArray *findings) {
  if (findings->len)
    print_heading(terminal, heading);
  FOR_EACH_IN(findings, finding, finding) {
    g_autofree char *text = describe_finding(analysis, finding);
    fputs("  ", terminal->stream);
    print_call(terminal, analysis_call(analysis, finding->site->call));
    fprintf(terminal->stream, "\n    %s\n", text);
  }
}
