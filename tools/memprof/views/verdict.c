#include "views/verdict.h"

#include "base/compiler.h"
#include "support/text.h"
#include "views/inspection.h"
#include "views/resident.h"
#include "views/scopes.h"

#include <signal.h>

static void clear_outcome(void *pointer) {
  struct outcome *outcome = pointer;
  g_free(outcome->title);
  g_free(outcome->summary);
  g_free(outcome->remark);
}

GArray *outcomes_new(void) {
  GArray *outcomes = g_array_new(FALSE, FALSE, sizeof(struct outcome));
  g_array_set_clear_func(outcomes, clear_outcome);
  return outcomes;
}

static const struct site *narrowed(const struct scoped *scoped, const struct site *site) {
  return site ? &scoped->sites[site - analysis_site(scoped->whole, 0)] : NULL;
}

// Sites are paired by all that they allocate, and then ranked by the function's part.
static void find_culprits(struct outcome *outcome, const struct scoped scopes[SIDES]) {
  const enum metric metric = outcome->budget->metric;
  const struct analysis *const wholes[SIDES] = {scopes[BEFORE].whole, scopes[AFTER].whole};
  g_autoptr(GArray) pairs = pair_sites(wholes);
  for (size_t index = 0; index < pairs->len; index++) {
    struct site_pair *pair = &g_array_index(pairs, struct site_pair, index);
    for (enum side side = 0; side < SIDES; side++)
      pair->sites[side] = narrowed(&scopes[side], pair->sites[side]);
  }
  g_autoptr(GPtrArray) ranking = rank_changes(pairs, metric, true, CULPRIT_LIMIT);
  for (size_t index = 0; index < ranking->len; index++) {
    const struct site_pair *pair = ranking->pdata[index];
    const bool *const counted[SIDES] = {scopes[BEFORE].counted, scopes[AFTER].counted};
    const uint32_t stack = most_changed_stacks(wholes, pair, metric, counted).list[0].stack;
    const char *scope = stack_scope_name(wholes[AFTER]->profile, stack);
    outcome->culprits[outcome->culprit_count++] =
        (struct culprit){wholes[AFTER],
                         stack,
                         {pair_value(pair, BEFORE, metric), pair_value(pair, AFTER, metric)},
                         scope ? printable_interned(scope) : NULL};
  }
}

static const char *const uncertainties[] = {
    [OUTSIDE] = "cut stacks that may be the function's would exceed it",
    [MAYBE_BY_BARE_NAME] = "inlined functions whose class or namespace is unknown would exceed "
                           "it; build with -g",
    [MAYBE_INLINED] = "code without full debug information, where the function may be inlined or "
                      "unnamed, would exceed it; build with -g, or give the debug files",
    [MAYBE_OF_TYPE] = "blocks of unknown type, with the size of that one, would exceed it"};

// Why a figure within its limit may be too low, or NULL.
static const char *doubt_about(const struct scoped *scoped, enum metric metric, uint64_t limit) {
  const struct memprof_run *run = &scoped->whole->profile->run;
  const char *of_inspection = doubt_about_inspection(scoped->whole->profile, metric);
  if (of_inspection || (is_from_inspections(scoped->whole->profile, metric) &&
                        !(run->flags & (MEMPROF_RUN_DAMAGED | MEMPROF_RUN_FOREIGN_ALLOCATOR)) &&
                        !run->sample_interval))
    return of_inspection;
  if (run->flags & MEMPROF_RUN_ATTACHED)
    return "what was allocated before attaching is unseen";
  if (run->flags & MEMPROF_RUN_UNFINISHED)
    return "a process went on after its last profile, or was killed";
  if (run->fatal_signal == SIGKILL)
    return "a process was killed before its work was done";
  if (run->end == MEMPROF_END_UNKNOWN)
    return "a process ended suddenly, and may have been killed";
  if (run->completion == MEMPROF_TIMED_OUT)
    return "a process timed out before its work was done";
  if (run->completion == MEMPROF_CRASHED)
    return "a process crashed, or was ended by a signal, before its work was done";
  if (scoped->whole->profile->missing->len)
    return "a process began and left no profile";
  if (run->flags & MEMPROF_RUN_CHILDREN_LEFT_OUT && !scoped->whole->options->processes)
    return "the processes that the command started were not profiled";
  if (run->flags & MEMPROF_RUN_DAMAGED)
    return "a process has overwritten what was recorded";
  if (scoped->whole->unnamed_allocations)
    return "some blocks may be any thread's";
  if (metric == METRIC_MAPPED &&
      scoped->whole->profile->resident.highest.flags & MEMPROF_PICTURE_TOO_LOW)
    return "the resident size was or may have been higher than in any RSS sample";
  if (metric != METRIC_MAPPED && run->flags & MEMPROF_RUN_FOREIGN_ALLOCATOR)
    return "a program has its own malloc, or another allocator, whose blocks were not all seen";
  if (run->misuses && scoped->whole->profile->pool_name)
    return "some calls to the pool made no sense";
  if (run->unrecorded_blocks)
    return "some blocks went unrecorded";
  if (*estimate_mark(scoped->whole->profile, metric))
    return "it is an estimate from samples";
  if (scoped->is_saturated)
    return "a histogram counter was full, so accesses are missing; build without histograms";
  if (scoped->total.upper > limit && metric == METRIC_MAPPED)
    return "mappings held more at another time than when the RSS was highest; set a limit that "
           "covers the upper bound";
  if (scoped->total.upper > limit)
    return metric == METRIC_PEAK ? "its own peak is known only within those bounds; set a limit "
                                   "that covers the upper one"
                                 : "accesses of unknown direction would exceed it";
  return scoped->with_uncertain > limit && scoped->is_uncertain ? uncertainties[scoped->uncertainty]
                                                                : NULL;
}

// Why a baseline may be too high, and its limit too generous, or NULL.
static const char *doubt_about_baseline(const struct profile *baseline,
                                        const struct profile *profile, enum metric metric) {
  const struct memprof_run *before = &baseline->run, *after = &profile->run;
  const bool is_live = is_of_live_blocks(metric);
  if (before->repeated_runs)
    return "the baseline counts a command twice: it has two runs, or a merge beside its sources";
  if (before->run_count && after->run_count ? before->run_count > after->run_count
                                            : before->process_count > after->process_count)
    return "the baseline adds up more runs than the profile does";
  if (!metric_is_comparable(baseline, profile, metric))
    return "the baseline was recorded with another --idle time";
  if (*estimate_mark(baseline, metric))
    return "the baseline is an estimate from samples";
  if (before->flags & MEMPROF_RUN_DAMAGED)
    return "a process of the baseline has overwritten what was recorded";
  if ((is_live || metric == METRIC_PEAK) && before->flags & MEMPROF_RUN_FOREIGN_ALLOCATOR)
    return "blocks that were freed unseen may count as live in the baseline";
  if (is_live && !(is_from_inspections(baseline, metric) && is_from_inspections(profile, metric)) &&
      (before->flags & MEMPROF_RUN_UNFINISHED || before->completion != MEMPROF_COMPLETED ||
       before->end == MEMPROF_END_UNKNOWN))
    return "the baseline did not run to its end, so it has blocks that were yet to be freed";
  return NULL;
}

static char *bounds_in_words(enum metric metric, struct bounds bounds) {
  const struct words lower = amount_in_words(metric, bounds.lower),
                     upper = amount_in_words(metric, bounds.upper);
  return g_str_equal(lower.text, upper.text) ? g_strdup(lower.text)
                                             : g_strconcat(lower.text, " to ", upper.text, NULL);
}

// Lists the parts of the RSS, by size or, with a baseline, by growth.
static char *name_parts(const struct memprof_picture *before, const struct memprof_picture *after) {
  struct memprof_picture growth = comparable_rss_sample(after, before);
  for (size_t part = 0; before && part < MEMPROF_IN_PROFILER; part++)
    growth.parts[part] -= MIN(growth.parts[part], comparable_rss_sample(before, after).parts[part]);
  g_autofree char *parts = describe_parts(&growth, "");
  return g_strconcat(before ? "grew: " : "", parts, NULL);
}

// Why a figure that is within `limit` does not prove that the budget is met, or NULL.
static const char *doubt_about_pass(const struct scoped figures[SIDES], const struct budget *budget,
                                    uint64_t limit) {
  const struct profile *profile = figures[AFTER].whole->profile;
  if (is_lower_bound(profile, budget->metric))
    return "a process could not be scanned";
  const char *doubt =
      budget->kind == BUDGET_ABSOLUTE
          ? NULL
          : doubt_about_baseline(figures[BEFORE].whole->profile, profile, budget->metric);
  if (!doubt && budget->metric != METRIC_MAPPED && !budget->scope) // A scope has its own.
    doubt = doubt_about_scopes(figures[AFTER].whole, NULL);
  doubt = doubt ?: doubt_about(&figures[AFTER], budget->metric, limit);
  if (!doubt && budget->is_resident && profile_rss_sample(profile) &&
      mp_excess(profile_rss_sample(profile)->ceiling, MP_MIB) > limit)
    return "by the kernel's count it was briefly over";
  return doubt;
}

// Puts the outcome's figures into words. `highest_limit` is what an excess is counted from.
static char *summary_of(const struct outcome *outcome, const struct profile *profile,
                        uint64_t highest_limit) {
  const enum metric metric = outcome->budget->metric;
  g_autofree char *total = bounds_in_words(metric, outcome->total),
                  *limit = bounds_in_words(metric, outcome->limit),
                  *baseline = bounds_in_words(metric, outcome->baseline);
  GString *text =
      g_string_new(is_lower_bound(profile, metric) ? "at least " : estimate_mark(profile, metric));
  g_string_append_printf(text, "%s, limit %s", total, limit);
  if (outcome->budget->kind != BUDGET_ABSOLUTE)
    g_string_append_printf(text, ", baseline %s", baseline);
  if (outcome->verdict == VERDICT_OVER)
    g_string_append_printf(text, ", over by %s",
                           amount_in_words(metric, outcome->total.lower - highest_limit).text);
  if (outcome->doubt)
    g_string_append_printf(text, ", but %s", outcome->doubt);
  return g_string_free(text, FALSE);
}

// To pass, the figure's upper bound must be within the limit's lower bound. To fail, its lower
// bound must exceed the limit's upper bound.
struct outcome judge_figures(const struct scoped figures[SIDES], const struct budget *budget,
                             const char *scope, const char *doubt, bool allows_incomplete) {
  const struct bounds baseline = figures[BEFORE].total;
  struct outcome outcome = {
      budget,
      scope,
      VERDICT_OVER,
      figures[AFTER].total,
      {budget_limit(budget, baseline.lower), budget_limit(budget, baseline.upper)},
      .baseline = baseline};
  const uint64_t highest_limit = allows_incomplete ? outcome.limit.lower : outcome.limit.upper;
  if (outcome.total.lower <= highest_limit) {
    outcome.doubt = doubt_about_pass(figures, budget, outcome.limit.lower) ?: doubt;
    outcome.verdict = outcome.doubt ? VERDICT_IN_DOUBT : VERDICT_WITHIN;
  }
  outcome.title = g_strconcat(budget_figure_name(budget),
                              scope              ? " in scope "
                              : budget->function ? " in "
                                                 : "",
                              scope ?: printable_interned(budget->function ?: ""), NULL);
  outcome.summary = summary_of(&outcome, figures[AFTER].whole->profile, highest_limit);
  return outcome;
}

// What a user should know about a budget for a function, or NULL.
static char *remark_on_function(const struct outcome *outcome, const struct scoped *scoped) {
  if (outcome->doubt == uncertainties[scoped->uncertainty] && scoped->uncertain_call)
    return g_strdup_printf("Such code is %s in %s.",
                           printable_interned(scoped->uncertain_call->name),
                           printable_interned(scoped->uncertain_call->module));
  if (outcome->budget->function && !scoped->has_stacks && !scoped->is_uncertain &&
      !outcome->total.upper)
    return g_strdup("No stack has that function: it never allocates, or only by a tail call.");
  return NULL;
}

void judge_budget(GArray *outcomes, const struct analysis *const analyses[SIDES],
                  const struct budget *budget, bool allows_incomplete) {
  bool is_relative = budget->kind != BUDGET_ABSOLUTE;
  // An absolute budget is a comparison with a profile of nothing.
  g_autoptr(GArray) no_sites = g_array_new(FALSE, FALSE, sizeof(struct site));
  const struct analysis nothing = {.sites = no_sites};
  struct scoped scopes[SIDES] = {is_relative ? narrow_to_budget(analyses[BEFORE], budget)
                                             : (struct scoped){.whole = &nothing},
                                 narrow_to_budget(analyses[AFTER], budget)};
  const struct memprof_picture *rss_samples[SIDES] = {
      is_relative ? profile_rss_sample(analyses[BEFORE]->profile) : NULL,
      profile_rss_sample(analyses[AFTER]->profile)};
  // Use the kernel's peak for the baseline: if its RSS samples missed the peak, a run whose samples
  // caught it would fail.
  if (budget->is_resident) {
    const uint64_t sizes[SIDES] = {rss_samples[BEFORE] ? briefly_resident(rss_samples[BEFORE]) : 0,
                                   rss_samples[AFTER] ? mp_rss_sample_total(rss_samples[AFTER])
                                                      : 0};
    for (enum side side = 0; side < SIDES; side++)
      scopes[side].total = (struct bounds){sizes[side], sizes[side]};
    scopes[AFTER].with_uncertain = sizes[AFTER];
  }
  struct outcome outcome = judge_figures(scopes, budget, NULL, NULL, allows_incomplete);
  outcome.remark = outcome.verdict == VERDICT_OVER && budget->is_resident
                       ? name_parts(rss_samples[BEFORE], rss_samples[AFTER])
                       : remark_on_function(&outcome, &scopes[AFTER]);
  if (outcome.verdict == VERDICT_OVER)
    find_culprits(&outcome, scopes);
  g_array_append_val(outcomes, outcome);
  for (enum side side = 0; side < SIDES; side++)
    g_free(scopes[side].sites), g_free(scopes[side].counted);
}
