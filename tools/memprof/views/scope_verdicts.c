#include "views/scope_verdicts.h"

#include "base/compiler.h"
#include "support/text.h"
#include "views/scopes.h"

// One analysis's scopes, by name.
struct scope_index {
  const struct analysis *analysis;
  GHashTable *scopes, *sites; // A scope that allocated nothing has no site.
};

// `analysis` may be NULL.
static struct scope_index index_scopes(const struct analysis *analysis) {
  struct scope_index index = {analysis, g_hash_table_new(g_str_hash, g_str_equal),
                              g_hash_table_new(g_str_hash, g_str_equal)};
  if (!analysis)
    return index;
  FOR_EACH_IN(analysis->profile->scopes.list, named_scope, scope) {
    g_hash_table_insert(index.scopes, scope->name, (void *)scope);
  }
  FOR_EACH_IN(analysis->sites, site, site) {
    if (site_scope(analysis, site))
      g_hash_table_insert(index.sites, site_scope(analysis, site)->name, (void *)site);
  }
  return index;
}

// The scope's figure, in the form that judge_figures() takes.
static struct scoped figure_of(const struct scope_index *index, const char *name,
                               enum metric metric) {
  const struct site *site = g_hash_table_lookup(index->sites, name);
  const uint64_t value = site ? site->values[metric] : 0;
  return (struct scoped){
      .whole = index->analysis, .total = {value, value}, .with_uncertain = value};
}

// Identifies where the stack allocates. Lines may shift between builds, so a comparison with a
// baseline goes by function and file.
static void *place_key(const struct analysis *analysis, uint32_t stack, bool is_relative) {
  const struct call *call = analysis_call(analysis, analysis->stack_roles[stack].call);
  const uint64_t key =
      hash_text(hash_text(1, name_across_builds(call->name)), base_name(call->file ?: ""));
  return GSIZE_TO_POINTER(is_relative ? key : hash_add(key, (uint64_t)call->line));
}

static uint64_t growth_of(const struct culprit *culprit) {
  return mp_excess(culprit->values[AFTER], culprit->values[BEFORE]);
}

// Inserts the culprit into the outcome's list, if it is among those that grew most.
static void rank_culprit(struct outcome *outcome, struct culprit culprit) {
  for (size_t place = 0; place < CULPRIT_LIMIT && growth_of(&culprit); place++) {
    const struct culprit there = outcome->culprits[place];
    if (growth_of(&culprit) > growth_of(&there))
      outcome->culprits[place] = culprit, culprit = there;
    outcome->culprit_count = MAX(outcome->culprit_count, place + 1);
  }
}

// Sums the scope's stacks by place, and keeps the places that have most or grew most.
static void find_culprits(struct outcome *outcome, const struct scope_index indices[SIDES],
                          const char *name) {
  const enum metric metric = outcome->budget->metric;
  const bool is_relative = outcome->budget->kind != BUDGET_ABSOLUTE;
  g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL); // Indices into `all`, plus 1.
  g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct culprit));
  for (int side = AFTER; side >= BEFORE; side--) {
    const struct analysis *analysis = indices[side].analysis;
    const struct site *site = g_hash_table_lookup(indices[side].sites, name);
    if (!site)
      continue;
    FOR_EACH_STACK_OF(stack, analysis, site) {
      void *const key = place_key(analysis, stack, is_relative);
      if (side == AFTER && !g_hash_table_contains(places, key)) {
        g_array_append_vals(all, (&(struct culprit){analysis, stack, .scope = outcome->scope}), 1);
        g_hash_table_insert(places, key, GUINT_TO_POINTER(all->len));
      }
      const size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(places, key));
      if (!number)
        continue;
      struct culprit *culprit = &g_array_index(all, struct culprit, number - 1);
      const uint64_t value = stack_value(analysis, stack, metric);
      add_to(&culprit->values[side], value);
      if (side == AFTER && value > stack_value(analysis, culprit->stack, metric))
        culprit->stack = stack;
    }
  }
  FOR_EACH_IN(all, culprit, culprit) { rank_culprit(outcome, *culprit); }
}

// Whether the budget applies to the scope of this name.
static bool covers(const GArray *budgets, const struct budget *budget, char **chosen,
                   const char *name) {
  if (!scope_matches((char *[]){budget->scope, NULL}, name) ||
      (chosen && !scope_matches(chosen, name)))
    return false;
  if (g_str_equal(budget->scope, name))
    return true;
  FOR_EACH_IN(budgets, budget, other) {
    if (other->metric == budget->metric && !g_strcmp0(other->scope, name))
      return false;
  }
  return true;
}

// Of the outcomes from `first` on that have this verdict, lets the largest stand for all.
static void fold(GArray *outcomes, size_t first, enum verdict verdict) {
  struct outcome *largest = NULL;
  size_t count = 0;
  for (size_t index = first; index < outcomes->len; index++) {
    struct outcome *outcome = &g_array_index(outcomes, struct outcome, index);
    if (outcome->verdict != verdict)
      continue;
    outcome->is_folded = true;
    count++;
    if (!largest || outcome->total.lower > largest->total.lower)
      largest = outcome;
  }
  if (!largest)
    return;
  largest->is_folded = false;
  if (count > 1)
    largest->remark = g_strdup_printf("That is the largest of %s with this verdict.",
                                      count_of(count, "scope").text);
}

// Adds to the remark of the first outcome that is shown, from `first` on.
static void remark_on_new_scopes(GArray *outcomes, size_t first, size_t count,
                                 const char *example) {
  while (g_array_index(outcomes, struct outcome, first).is_folded)
    first++;
  struct outcome *outcome = &g_array_index(outcomes, struct outcome, first);
  g_autofree char *earlier = outcome->remark;
  outcome->remark = g_strdup_printf("%s%sNot judged, for want of a baseline: %s, such as %s.",
                                    earlier ?: "", earlier ? " " : "",
                                    count_of(count, "new scope").text, printable_interned(example));
}

// The outcome of a scope that each side has. BEFORE has no analysis for an absolute limit.
static struct outcome judge_scope(const struct scope_index indices[SIDES],
                                  const struct budget *budget, const struct named_scope *scope,
                                  bool allows_incomplete) {
  const struct scoped figures[SIDES] = {figure_of(&indices[BEFORE], scope->name, budget->metric),
                                        figure_of(&indices[AFTER], scope->name, budget->metric)};
  struct outcome outcome =
      judge_figures(figures, budget, printable_interned(scope->name),
                    doubt_about_scopes(indices[AFTER].analysis, scope), allows_incomplete);
  if (outcome.verdict == VERDICT_OVER)
    find_culprits(&outcome, indices, scope->name);
  return outcome;
}

bool judge_scopes(GArray *outcomes, const struct analysis *const analyses[SIDES],
                  const GArray *budgets, const struct budget *budget, bool allows_incomplete,
                  GError **error) {
  const bool is_relative = budget->kind != BUDGET_ABSOLUTE;
  const struct scope_index indices[SIDES] = {index_scopes(is_relative ? analyses[BEFORE] : NULL),
                                             index_scopes(analyses[AFTER])};
  const size_t first = outcomes->len;
  size_t matched = 0, new_count = 0;
  const char *new_name = NULL;
  FOR_EACH_IN(analyses[AFTER]->profile->scopes.list, named_scope, scope) {
    matched += scope_matches((char *[]){budget->scope, NULL}, scope->name);
    if (!covers(budgets, budget, analyses[AFTER]->options->scopes, scope->name))
      continue;
    if (is_relative && !g_hash_table_contains(indices[BEFORE].scopes, scope->name)) {
      new_name = scope->name, new_count++;
      continue;
    }
    const struct outcome outcome = judge_scope(indices, budget, scope, allows_incomplete);
    g_array_append_val(outcomes, outcome);
  }
  for (enum side side = 0; side < SIDES; side++)
    g_hash_table_unref(indices[side].scopes), g_hash_table_unref(indices[side].sites);
  if (!matched)
    return FAILURE(error, "no scope is named '%s'; `memprof report --group scope` lists them",
                   budget->scope);
  if (outcomes->len == first && new_count)
    return FAILURE(error, "the baseline has none of the scopes that match '%s'", budget->scope);
  fold(outcomes, first, VERDICT_WITHIN);
  fold(outcomes, first, VERDICT_IN_DOUBT);
  if (new_count)
    remark_on_new_scopes(outcomes, first, new_count, new_name);
  return true;
}
