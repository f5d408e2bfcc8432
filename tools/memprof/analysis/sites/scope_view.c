#include "analysis/sites/scope_view.h"

#include "analysis/graph/retention.h"
#include "support/text.h"

struct copying {
  uint32_t original, copy;
};

struct scope_view {
  bool *is_wanted;  // By scope.
  uint32_t *groups; // By path number: its innermost wanted scope plus 1, or 0.
  uint32_t *sites;  // By scope plus 1: its site plus 1. NULL in another grouping.
  GArray *copyings;
  GArray *total_peaks; // Of scope_share: what the stacks add to the peak in the totals.
};

void scope_view_free(struct scope_view *view) {
  g_free(view->is_wanted);
  g_free(view->groups);
  g_free(view->sites);
  g_array_unref(view->copyings);
  g_array_unref(view->total_peaks);
  g_free(view);
}

uint32_t scope_group_of(const struct analysis *analysis, uint32_t stack) {
  const struct profile *profile = analysis->profile;
  const uint32_t path = profile_stack(profile, stack)->scope_path;
  return is_scope_copy(profile, stack) ? scope_path_at(&profile->scopes, path)->scope + 1
                                       : analysis->scope_view->groups[path];
}

bool is_in_wanted_scope(const struct analysis *analysis, uint32_t stack) {
  return !analysis->options->scopes || scope_group_of(analysis, stack);
}

const struct named_scope *site_scope(const struct analysis *analysis, const struct site *site) {
  const uint32_t group =
      analysis->options->grouping == BY_SCOPE ? scope_group_of(analysis, site->first_stack) : 0;
  return group ? scope_at(&analysis->profile->scopes, group - 1) : NULL;
}

// Returns the copy of a stack for an outer scope's group, which is added if it is new.
static uint32_t copy_for(struct profile *profile, uint32_t original, uint32_t scope) {
  const struct stack stack = *profile_stack(profile, original);
  g_autofree uint32_t *frames =
      g_memdup2(profile_frames_of(profile, &stack), stack.depth * sizeof *frames);
  return profile_add_scoped_stack(
      profile, frames, stack.depth, stack.flags, stack.thread_name,
      scopes_add_path(&profile->scopes, (struct scope_path){0, scope, true}));
}

// Makes the copies of one stack. Stacks that differ only in their inner scopes share them.
static void add_copies(struct analysis *analysis, uint32_t original) {
  struct profile *profile = analysis->profile;
  const uint32_t group = scope_group_of(analysis, original);
  for (uint32_t path = profile_stack(profile, original)->scope_path; path;) {
    const struct scope_path step = *scope_path_at(&profile->scopes, path); // The paths may move.
    path = step.outer;
    if (step.scope + 1 == group || !analysis->scope_view->is_wanted[step.scope])
      continue;
    const struct copying copying = {original, copy_for(profile, original, step.scope)};
    const struct measures added = measure_table_get(&profile->measures, original);
    struct measures sum = measure_table_get(&profile->measures, copying.copy);
    measures_add(&sum, &added.mib, &added.figures);
    measure_table_set(&profile->measures, copying.copy, &sum);
    idle_add_to_stack(&profile->idle, copying.copy, idle_of_stack(&profile->idle, original));
    struct mp_size_counts sizes = {{0}};
    size_histograms_sum(&profile->sizes, original, &sizes);
    for (size_t bin = 0; bin < MEMPROF_SIZE_BINS; bin++)
      if (sizes.counts[bin])
        size_histograms_add(&profile->sizes, copying.copy, bin, sizes.counts[bin]);
    g_array_append_val(analysis->scope_view->copyings, copying);
  }
}

// A stack's own peak is of the whole run, and so only an upper bound for one use of a scope.
static void set_peak(struct profile *profile, struct scope_share share) {
  struct measures measures = measure_table_get(&profile->measures, share.stack);
  measures.figures.own_peak_lower = measures.figures.peak_bytes = share.bytes;
  measures.figures.peak_blocks = share.blocks;
  measures.figures.clock = 0;
  measure_table_set(&profile->measures, share.stack, &measures);
}

static void add_to_peak(struct profile *profile, struct scope_share share) {
  add_to(&share.bytes, MEASURE(profile, share.stack, figures.peak_bytes));
  add_to(&share.blocks, MEASURE(profile, share.stack, figures.peak_blocks));
  set_peak(profile, share);
}

// Clears the peak of the stacks that are in a scope, or else of all.
static void clear_peaks(struct profile *profile, bool keeps_unscoped) {
  for (uint32_t stack = 0; stack < profile->stacks->len; stack++)
    if (!keeps_unscoped || profile_stack(profile, stack)->scope_path)
      set_peak(profile, (struct scope_share){stack, 0, 0});
  profile->scopes.has_own_peaks = true;
}

// Gives the stacks the figures of the wanted scope with the largest peak.
static void show_largest_peak(struct profile *profile, const bool *is_wanted) {
  const struct named_scope *largest = NULL;
  for (size_t number = 0; number < profile->scopes.list->len; number++) {
    const struct named_scope *scope = scope_at(&profile->scopes, number);
    if (is_wanted[number] && scope->shares && (!largest || scope->peak > largest->peak))
      largest = scope;
  }
  clear_peaks(profile, false);
  if (largest)
    FOR_EACH_IN(largest->shares, scope_share, share) { add_to_peak(profile, *share); }
}

// Gives the stacks of each group the figures of that scope's peak. The totals keep those so far.
static void show_each_peak(struct analysis *analysis) {
  struct profile *profile = analysis->profile;
  struct scope_view *view = analysis->scope_view;
  for (uint32_t stack = 0, count = profile->stacks->len; stack < count; stack++) {
    const struct scope_share held = {stack, MEASURE(profile, stack, figures.peak_bytes),
                                     MEASURE(profile, stack, figures.peak_blocks)};
    g_array_append_vals(view->total_peaks, &held, held.bytes != 0);
    add_copies(analysis, stack);
  }
  clear_peaks(profile, true);
  for (uint32_t number = 0; number < profile->scopes.list->len; number++) {
    const GArray *shares = scope_at(&profile->scopes, number)->shares;
    for (size_t index = 0; view->is_wanted[number] && shares && index < shares->len; index++) {
      struct scope_share share = g_array_index(shares, struct scope_share, index);
      if (scope_group_of(analysis, share.stack) != number + 1)
        share.stack = copy_for(profile, share.stack, number);
      add_to_peak(profile, share);
    }
  }
}

// For an export whose outermost frames are scopes: gives each stack the figures of the peak of its
// outermost scope.
static void show_outermost_peaks(struct profile *profile) {
  clear_peaks(profile, true);
  for (uint32_t number = 0; number < profile->scopes.list->len; number++) {
    if (!scope_at(&profile->scopes, number)->shares)
      continue;
    FOR_EACH_IN(scope_at(&profile->scopes, number)->shares, scope_share, share) {
      FOR_EACH_STEP_OF(step, &profile->scopes, profile_stack(profile, share->stack)->scope_path) {
        if (!step->outer && step->scope == number)
          add_to_peak(profile, *share);
      }
    }
  }
}

// Fails unless each pattern matches a scope: a misspelt name would otherwise pass any gate.
static bool require_scopes(const struct profile *profile, char **patterns, GError **error) {
  const GArray *list = profile->scopes.list;
  if (profile->pool_name)
    return FAILURE(error, "scopes count malloc's blocks, and not a pool's; leave out --pool");
  if (profile->run.flags & MEMPROF_RUN_ATTACHED && !list->len)
    return FAILURE(error, "attaching does not see scopes; start the program with `memprof run`");
  if (!list->len)
    return FAILURE(error, "the profile has no scopes; a program names them with "
                          "<memprof/scope.h> or <memprof/gtest.h>");
  for (; patterns && *patterns; patterns++) {
    size_t number = 0;
    while (number < list->len &&
           !scope_matches((char *[]){*patterns, NULL}, scope_at(&profile->scopes, number)->name))
      number++;
    if (number == list->len)
      return FAILURE(error, "no scope is named '%s'; `memprof report --group scope` lists them",
                     printable_interned(*patterns));
  }
  return true;
}

bool open_scope_view(struct analysis *analysis, GError **error) {
  struct profile *profile = analysis->profile;
  const struct view_options *options = analysis->options;
  const struct scopes *scopes = &profile->scopes;
  if (!asks_for_scopes(options))
    return true;
  if (!require_scopes(profile, options->scopes, error))
    return false;
  struct scope_view *view = analysis->scope_view = g_new(struct scope_view, 1);
  *view = (struct scope_view){g_new0(bool, scopes->list->len + 1),
                              g_new0(uint32_t, scopes->paths->len + 1), NULL,
                              g_array_new(FALSE, FALSE, sizeof(struct copying)),
                              g_array_new(FALSE, FALSE, sizeof(struct scope_share))};
  for (size_t number = 0; number < scopes->list->len; number++)
    view->is_wanted[number] =
        !options->scopes || scope_matches(options->scopes, scope_at(scopes, number)->name);
  for (size_t number = 1; number <= scopes->paths->len; number++) {
    const struct scope_path *path = scope_path_at(scopes, number);
    view->groups[number] =
        view->is_wanted[path->scope] ? path->scope + 1 : view->groups[path->outer];
  }
  if (options->scopes)
    show_largest_peak(profile, view->is_wanted);
  else if (options->has_scope_frames && options->audience != FOR_HTML)
    show_outermost_peaks(profile); // The HTML report adds them up, and so keeps the heap's peak.
  if (options->grouping == BY_SCOPE)
    show_each_peak(analysis);
  if (options->has_scope_frames)
    profile_add_scope_frames(profile);
  return true;
}

// Gives the copies what the leak scan found about their originals.
static void copy_losses(struct analysis *analysis) {
  FOR_EACH_IN(analysis->scope_view->copyings, copying, copying) {
    const struct losses *added = &analysis->losses[copying->original];
    struct losses *sum = &analysis->losses[copying->copy];
#define ADD_LOSS(name) add_to(&sum->name, added->name);
    LOSS_FIGURES(ADD_LOSS)
    if (added->most_lost_with > sum->most_lost_with)
      sum->most_lost_with = added->most_lost_with, sum->lost_with_stack = added->lost_with_stack;
  }
}

// Puts a copy on the list of its scope's site, which is added if `*place` is 0.
static void list_copy(struct analysis *analysis, uint32_t copy, uint32_t *place) {
  struct stack_role *role = &analysis->stack_roles[copy];
  if (!*place) {
    const struct site made = {.call = role->call, .first_stack = NONE};
    *place = g_array_append_val(analysis->sites, made)->len;
  }
  struct site *site = &g_array_index(analysis->sites, struct site, *place - 1);
  role->next = site->first_stack;
  site->first_stack = copy;
  site->stack_count++;
  count_stack(analysis, site, copy);
}

void add_outer_scopes(struct analysis *analysis) {
  if (analysis->options->grouping != BY_SCOPE)
    return;
  const struct profile *profile = analysis->profile;
  struct totals totals = analysis->totals;
  uint32_t *places = analysis->scope_view->sites = g_new0(uint32_t, profile->scopes.list->len + 1);
  g_autofree bool *is_listed = g_new0(bool, profile->stacks->len + 1);
  for (uint32_t number = 0; number < analysis->sites->len; number++)
    places[scope_group_of(analysis, analysis_site(analysis, number)->first_stack)] = number + 1;
  if (analysis->losses)
    copy_losses(analysis);
  // A copy has the frames and thread of its originals, so it passes the filters if they do.
  FOR_EACH_IN(analysis->scope_view->copyings, copying, copying) {
    if (analysis->stack_roles[copying->original].site != NONE && !is_listed[copying->copy])
      list_copy(analysis, copying->copy, &places[scope_group_of(analysis, copying->copy)]);
    is_listed[copying->copy] = true;
  }
  totals.sum.figures.peak_bytes = totals.sum.figures.peak_blocks = 0;
  FOR_EACH_IN(analysis->scope_view->total_peaks, scope_share, held) {
    if (analysis->stack_roles[held->stack].site == NONE)
      continue;
    add_to(&totals.sum.figures.peak_bytes, held->bytes);
    add_to(&totals.sum.figures.peak_blocks, held->blocks);
  }
  totals.values[METRIC_PEAK] = totals.sum.figures.peak_bytes;
  analysis->totals = totals;
}

const GArray *shares_of_total_peak(const struct analysis *analysis) {
  return analysis->options->grouping == BY_SCOPE ? analysis->scope_view->total_peaks : NULL;
}

size_t sites_of_stack(const struct analysis *analysis, uint32_t stack,
                      uint32_t sites[SCOPE_PATH_LIMIT]) {
  const struct profile *profile = analysis->profile;
  size_t count = 0;
  if (analysis->options->grouping == BY_SCOPE)
    FOR_EACH_STEP_OF(step, &profile->scopes, profile_stack(profile, stack)->scope_path) {
      if (analysis->scope_view->sites[step->scope + 1])
        sites[count++] = analysis->scope_view->sites[step->scope + 1] - 1;
    }
  if (!count)
    sites[count++] = analysis->stack_roles[stack].site;
  return count;
}

void add_outer_retention(struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  if (analysis->options->grouping != BY_SCOPE || !analysis->retained)
    return;
  for (uint32_t number = 0; number < analysis->sites->len; number++) {
    struct site *site = &g_array_index(analysis->sites, struct site, number);
    if (!is_scope_copy(profile, site->first_stack)) // Copies are first on the list.
      continue;
    const uint32_t scope = scope_group_of(analysis, site->first_stack) - 1;
    g_autofree bool *is_inside = g_new0(bool, profile->stacks->len);
    FOR_EACH_STACK(stack, analysis) {
      FOR_EACH_STEP_OF(step, &profile->scopes, profile_stack(profile, stack)->scope_path) {
        is_inside[stack] |= step->scope == scope;
      }
    }
    site->values[METRIC_RETAINED] = retained_by(analysis, is_inside);
  }
}
