#include "views/scopes.h"

#include "base/compiler.h"
#include "support/text.h"
#include "views/json_parts.h"
#include "views/metric_words.h"

// The HTML report has no ranking of scopes, so with --group scope its summary lists more.
enum { SCOPES_SHOWN = 3, SCOPES_SHOWN_IN_HTML = 50 };

static int higher_peak_first(const void *left, const void *right) {
  const struct named_scope *first = *(const struct named_scope *const *)left,
                           *second = *(const struct named_scope *const *)right;
  return COMPARE(second->peak, first->peak) ?: strcmp(first->name, second->name);
}

// The scopes that match the patterns, which may be NULL for all. The highest peak comes first.
static GPtrArray *rank_scopes(const struct profile *profile, char *const *patterns) {
  GPtrArray *ranking = g_ptr_array_new();
  FOR_EACH_IN(profile->scopes.list, named_scope, scope) {
    if (!patterns || scope_matches(patterns, scope->name))
      g_ptr_array_add(ranking, (void *)scope);
  }
  g_ptr_array_sort(ranking, higher_peak_first);
  return ranking;
}

static bool has_peaks(const struct profile *profile) {
  return !(profile->run.flags & MEMPROF_RUN_SCOPE_PEAKS_UNKNOWN);
}

void summarize_scopes(GPtrArray *rows, const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const struct view_options *options = analysis->options;
  if (options->grouping == BY_SCOPE || has_stack_filters(options))
    return;
  g_autoptr(GPtrArray) ranking = rank_scopes(profile, options->scopes);
  const size_t shown =
      MIN(ranking->len, options->has_scope_frames ? SCOPES_SHOWN_IN_HTML : SCOPES_SHOWN);
  for (size_t index = 0; index < shown; index++) {
    const struct named_scope *scope = ranking->pdata[index];
    ADD_TEXT(rows, "%s", index ? "" : ranking->len > 1 ? "Scopes" : "Scope");
    ADD_TEXT(rows, "%s: peak %s%s, begun %s%s", printable_interned(scope->name),
             profile->run.sample_interval ? "~" : "",
             has_peaks(profile) ? bytes_in_words(scope->peak).text : "unknown",
             scope->count == 1 ? "once" : count_of(scope->count, "time").text,
             scope->flags & MEMPROF_SCOPE_WAS_OPEN ? ", not ended everywhere" : "");
  }
  if (shown < ranking->len || (shown && !options->scopes)) {
    ADD_TEXT(rows, "%s", "");
    ADD_TEXT(rows, "%s in all; --group scope ranks them, and --scope NAME shows one",
             count_of(ranking->len, "scope").text);
  }
}

const char *scope_peak_in_words(const struct analysis *analysis) {
  return analysis->options->scopes ? "the most that one use of a scope had allocated and not freed"
                                   : NULL;
}

// The MEMPROF_SCOPE_ flags of all the scopes that the analysis shows.
static uint64_t flags_of_shown(const struct analysis *analysis) {
  uint64_t flags = 0;
  FOR_EACH_IN(analysis->profile->scopes.list, named_scope, scope) {
    if (scope->flags & ~flags &&
        (!analysis->options->scopes || scope_matches(analysis->options->scopes, scope->name)))
      flags |= scope->flags;
  }
  return flags;
}

const char *doubt_about_scopes(const struct analysis *analysis, const struct named_scope *scope) {
  const uint64_t run_flags = analysis->profile->run.flags;
  if (!scope && !analysis->options->scopes)
    return run_flags & MEMPROF_RUN_PAUSED ? "blocks were allocated while recording was paused"
                                          : NULL;
  const uint64_t flags = scope ? scope->flags : flags_of_shown(analysis);
  return flags & MEMPROF_SCOPE_WAS_PAUSED      ? "blocks were allocated while recording was paused"
         : flags & MEMPROF_SCOPE_IS_INCOMPLETE ? "there was no room for some of the scope's stacks"
         : run_flags & MEMPROF_RUN_SCOPES_INEXACT
             ? "a scope was ended out of order, or was past a limit"
             : NULL;
}

void note_scopes(GPtrArray *notes, const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const struct view_options *options = analysis->options;
  const uint64_t flags = flags_of_shown(analysis);
  if (options->scopes ? flags & MEMPROF_SCOPE_WAS_PAUSED : profile->run.flags & MEMPROF_RUN_PAUSED)
    ADD_TEXT(notes, "%s",
             "Recording was paused. The blocks that were allocated meanwhile are in no heap "
             "figure, so those may be too low.");
  if (profile->run.flags & MEMPROF_RUN_SCOPES_INEXACT)
    ADD_TEXT(notes,
             "A scope's figures may be wrong. One was ended twice, on another thread or after its "
             "outer scope; or begun inside 32 others or in a signal handler that interrupted the "
             "runtime; or there were over a million, and the rest are %s.",
             MEMPROF_OTHER_SCOPES);
  if (flags & MEMPROF_SCOPE_IS_INCOMPLETE)
    ADD_TEXT(notes, "%s",
             "There was no room to keep some stacks apart by scope. Their blocks count outside all "
             "scopes.");
  if (!has_peaks(profile))
    ADD_TEXT(notes, "%s",
             "The peaks of scopes are unknown: memory ran out, or a signal handler allocated or "
             "jumped while the runtime was counting a block.");
  if (options->grouping == BY_SCOPE && options->audience != FOR_A_GATE)
    ADD_TEXT(notes, "%s",
             "Each scope has its own peak and includes the scopes inside it, so their figures do "
             "not add up to the totals.");
  if (options->has_scope_frames && !options->scopes)
    ADD_TEXT(notes, "%s",
             profile->scopes.has_own_peaks
                 ? "Each outermost scope has its own peak, so their sum is not the heap's."
                 : "Under a scope's frame, the peak is what it held when the whole heap peaked. "
                   "--scope NAME shows its own.");
}

void json_add_scopes(json_t *run, const struct profile *profile) {
  g_autoptr(GPtrArray) ranking = rank_scopes(profile, NULL);
  json_t *array = json_array();
  for (size_t index = 0; index < ranking->len; index++) {
    const struct named_scope *scope = ranking->pdata[index];
    g_autofree char *name = printable(scope->name);
    json_array_append_new(
        array, json_pack("{ss so so sb sb sb}", "name", name, "count", json_amount(scope->count),
                         "peak", has_peaks(profile) ? json_amount(scope->peak) : json_null(),
                         "open", (scope->flags & MEMPROF_SCOPE_WAS_OPEN) != 0, "paused",
                         (scope->flags & MEMPROF_SCOPE_WAS_PAUSED) != 0, "exact",
                         !(scope->flags & MEMPROF_SCOPE_IS_INCOMPLETE) &&
                             !(profile->run.flags & MEMPROF_RUN_SCOPES_INEXACT)));
  }
  json_object_set_new(run, "scopes", array);
  json_object_set_new(run, "paused", json_boolean(profile->run.flags & MEMPROF_RUN_PAUSED));
}

void json_add_scope(json_t *entry, const struct analysis *analysis, const struct site *site,
                    uint32_t stack) {
  if (!analysis->scope_view)
    return;
  const uint32_t group =
      scope_group_of(analysis, analysis->options->grouping == BY_SCOPE ? site->first_stack : stack);
  json_object_set_new(
      entry, "scope",
      group ? json_string(printable_interned(scope_at(&analysis->profile->scopes, group - 1)->name))
            : json_null());
}
