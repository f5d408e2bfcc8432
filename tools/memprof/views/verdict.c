#include "views/verdict.h"

#include "analysis/patterns.h"
#include "analysis/resident.h"
#include "analysis/retention.h"
#include "common/compiler.h"
#include "support/text.h"

#include <signal.h>

enum { SITES_NAMED = 5 };

// The part of `whole` that is in stacks through the budget's function.
struct scoped {
  const struct analysis *whole;
  struct site *sites; // Copies, in which only the budget's metric is narrowed.
  bool *counted;      // By stack.
  uint64_t total;
  uint64_t in_doubt; // In cut stacks, which may have lost the function.
  bool has_stacks;
};

static struct scoped narrow(const struct analysis *whole, const struct budget *budget) {
  struct scoped scoped = {.whole = whole,
                          .sites = g_new(struct site, whole->sites->len),
                          .counted = g_new0(bool, whole->profile->stacks->len)};
  g_autofree bool *matches = g_new0(bool, whole->profile->frames->len + 1);
  for (uint32_t number = 0; budget->function && number < whole->symbols.calls->len; number++)
    if (function_matches(budget->function, analysis_call(whole, number)))
      matches[analysis_call(whole, number)->frame] = true;

  for (size_t number = 0; number < whole->sites->len; number++) {
    struct site *site = &scoped.sites[number];
    *site = *analysis_site(whole, number);
    uint64_t *value = &site->values[budget->metric];
    *value = 0;
    FOR_EACH_STACK_OF(stack, whole, site) {
      const struct stack *frames = profile_stack(whole->profile, stack);
      bool counts = !budget->function;
      for (size_t depth = 0; depth < frames->depth && !counts; depth++)
        counts = matches[profile_frames_of(whole->profile, frames)[depth]];
      scoped.has_stacks |= scoped.counted[stack] = counts;
      uint64_t *sum = counts ? value : frames->flags & MEMPROF_STACK_CUT ? &scoped.in_doubt : NULL;
      if (sum)
        *sum = saturating_add(*sum, stack_value(whole, stack, budget->metric));
    }
    scoped.total = saturating_add(scoped.total, *value);
    *value = MIN(*value, analysis_site(whole, number)->values[budget->metric]);
  }
  if (budget->metric == METRIC_RETAINED)
    scoped.total = retained_by(whole, scoped.counted);
  return scoped;
}

static const struct site *narrowed(const struct scoped *scoped, const struct site *site) {
  return site ? &scoped->sites[scoped->whole->stack_roles[site->first_stack].site] : NULL;
}

// Sites are paired by all that they allocate, and then ranked by the function's part.
static void name_sites(const struct terminal *terminal, const struct scoped scopes[SIDES],
                       enum metric metric) {
  const struct analysis *const wholes[SIDES] = {scopes[BEFORE].whole, scopes[AFTER].whole};
  g_autoptr(GArray) pairs = pair_sites(wholes);
  for (size_t index = 0; index < pairs->len; index++) {
    struct site_pair *pair = &g_array_index(pairs, struct site_pair, index);
    for (enum side side = 0; side < SIDES; side++)
      pair->sites[side] = narrowed(&scopes[side], pair->sites[side]);
  }
  g_autoptr(GPtrArray) ranking = rank_changes(pairs, metric, true, SITES_NAMED);
  for (size_t index = 0; index < ranking->len; index++) {
    const struct site_pair *pair = ranking->pdata[index];
    uint64_t before = pair_value(pair, BEFORE, metric), after = pair_value(pair, AFTER, metric);
    struct words figure = wholes[BEFORE]->profile ? change_in_words(metric, before, after)
                                                  : amount_in_words(metric, after);
    print_site_line(terminal, figure.text, wholes[AFTER], pair->sites[AFTER], "");
    const bool *const counted[SIDES] = {scopes[BEFORE].counted, scopes[AFTER].counted};
    print_callers(terminal, wholes[AFTER],
                  most_changed_stacks(wholes, pair, metric, counted).list[0].stack, true);
  }
}

bool function_exists(const struct analysis *analysis, const char *pattern) {
  for (uint32_t number = 0; number < analysis->symbols.calls->len; number++)
    if (function_matches(pattern, analysis_call(analysis, number)))
      return true;
  return modules_have_function(analysis->profile, &analysis->options->places, function_matches,
                               pattern);
}

// Why a figure within its limit may be too low, or NULL.
static const char *doubt_about(const struct scoped *scoped, enum metric metric, uint64_t limit) {
  const struct memprof_run *run = &scoped->whole->profile->run;
  if (run->flags & MEMPROF_RUN_ATTACHED)
    return "what was allocated before attaching is unseen";
  if (run->flags & MEMPROF_RUN_UNFINISHED)
    return "a process went on after its last profile, or was killed";
  if (run->fatal_signal == SIGKILL)
    return "a process was killed before its work was done";
  if (run->end == MEMPROF_END_UNKNOWN)
    return "a process ended suddenly, and may have been killed";
  if (scoped->whole->profile->owed->len)
    return "a process began and left no profile";
  if (run->flags & MEMPROF_RUN_DAMAGED)
    return "a process has overwritten what was recorded";
  if (scoped->whole->unnamed_allocations)
    return "some blocks may be any thread's";
  if (metric == METRIC_MAPPED &&
      scoped->whole->profile->resident.highest.flags & MEMPROF_PICTURE_TOO_LOW)
    return "the resident size was or may have been higher than in any picture";
  if (metric != METRIC_MAPPED && run->flags & MEMPROF_RUN_FOREIGN_ALLOCATOR)
    return "a program has its own malloc, or another allocator, whose blocks were not all seen";
  if (run->misuses && scoped->whole->profile->pool_name)
    return "some calls to the pool made no sense";
  if (run->unrecorded_blocks)
    return "some blocks went unrecorded";
  if (*estimate_mark(scoped->whole->profile, metric))
    return "it is an estimate from samples";
  return scoped->in_doubt > limit - scoped->total
             ? "cut stacks that may be the function's would exceed it"
             : NULL;
}

// The parts that are largest, or that grew most.
static void name_parts(const struct terminal *terminal, const struct memprof_picture *before,
                       const struct memprof_picture *after) {
  struct memprof_picture growth = *after;
  for (size_t part = 0; before && part < MEMPROF_IN_PROFILER; part++)
    growth.parts[part] -= MIN(growth.parts[part], before->parts[part]);
  g_autofree char *parts = describe_parts(&growth, "");
  fprintf(terminal->stream, "      %s%s\n", before ? "grew: " : "", parts);
}

enum verdict print_verdict(const struct terminal *terminal,
                           const struct analysis *const analyses[SIDES],
                           const struct budget *budget) {
  enum metric metric = budget->metric;
  bool is_relative = budget->kind != BUDGET_ABSOLUTE;
  // An absolute budget is a comparison with a profile of nothing.
  g_autoptr(GArray) no_sites = g_array_new(FALSE, FALSE, sizeof(struct site));
  const struct analysis nothing = {.sites = no_sites};
  struct scoped scopes[SIDES] = {is_relative ? narrow(analyses[BEFORE], budget)
                                             : (struct scoped){.whole = &nothing},
                                 narrow(analyses[AFTER], budget)};
  const struct memprof_picture *pictures[SIDES] = {
      is_relative ? profile_picture(analyses[BEFORE]->profile) : NULL,
      profile_picture(analyses[AFTER]->profile)};
  if (budget->is_resident) { // A baseline that missed its peak would fail a run that did not.
    scopes[BEFORE].total = pictures[BEFORE] ? briefly_resident(pictures[BEFORE]) : 0;
    scopes[AFTER].total = pictures[AFTER] ? mp_picture_total(pictures[AFTER]) : 0;
  }
  uint64_t limit = budget_limit(budget, scopes[BEFORE].total), total = scopes[AFTER].total;
  bool within = total <= limit;
  const char *doubt = within ? doubt_about(&scopes[AFTER], metric, limit) : NULL;
  if (within && !doubt && budget->is_resident && pictures[AFTER] &&
      mp_excess(pictures[AFTER]->ceiling, MP_MIB) > limit)
    doubt = "by the kernel's count it was briefly over";
  enum verdict verdict = !within ? VERDICT_OVER : doubt ? VERDICT_IN_DOUBT : VERDICT_WITHIN;
  static const char *const words[] = {"ok", "ok?", "OVER"};

  fprintf(terminal->stream, "%s%-4s%s  %s%s%s: %s%s, limit %s",
          within ? terminal->bold : terminal->alarm, words[verdict], terminal->plain,
          budget->is_resident ? "resident" : metrics[metric].name, budget->function ? " in " : "",
          printable_interned(budget->function ?: ""),
          estimate_mark(analyses[AFTER]->profile, metric), amount_in_words(metric, total).text,
          amount_in_words(metric, limit).text);
  if (is_relative)
    fprintf(terminal->stream, ", baseline %s", amount_in_words(metric, scopes[BEFORE].total).text);
  if (!within)
    fprintf(terminal->stream, ", over by %s", amount_in_words(metric, total - limit).text);
  fprintf(terminal->stream, "%s%s\n", doubt ? ", but " : "", doubt ?: "");
  if (budget->function && !scopes[AFTER].has_stacks)
    fputs("      No stack has that function: it never allocates, or only by a tail call.\n",
          terminal->stream);
  if (!within && budget->is_resident)
    name_parts(terminal, pictures[BEFORE], pictures[AFTER]);
  if (!within)
    name_sites(terminal, scopes, metric);
  for (enum side side = 0; side < SIDES; side++)
    g_free(scopes[side].sites), g_free(scopes[side].counted);
  return verdict;
}
