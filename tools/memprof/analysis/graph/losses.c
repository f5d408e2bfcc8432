#include "analysis/graph/losses.h"

#include "analysis/graph/suppressions.h"
#include "profile/retainers.h"

enum verdict_on_text { UNTRIED, UNMATCHED, MATCHED };

struct matching {
  const struct analysis *analysis;
  GHashTable *verdicts; // By interned text.
  bool *has_matched;    // By pattern.
};

static bool text_matches(const struct matching *matching, const char *text) {
  const GArray *patterns = matching->analysis->options->suppressions;
  int verdict = GPOINTER_TO_INT(g_hash_table_lookup(matching->verdicts, text));
  if (verdict != UNTRIED)
    return verdict == MATCHED;
  verdict = UNMATCHED;
  for (size_t index = 0; index < patterns->len; index++)
    if (suppression_matches(&g_array_index(patterns, struct suppression, index), text))
      matching->has_matched[index] = true, verdict = MATCHED;
  g_hash_table_insert(matching->verdicts, (char *)text, GINT_TO_POINTER(verdict));
  return verdict == MATCHED;
}

// It tries every call, so that each pattern that matches is known to.
static bool stack_matches(const struct matching *matching, uint32_t number) {
  const struct analysis *analysis = matching->analysis;
  bool matches = false;
  if (!analysis->options->suppressions)
    return false;
  FOR_EACH_CALL(each, analysis, profile_stack(analysis->profile, number)) {
    const struct call *call = analysis_call(analysis, each);
    const char *const texts[] = {call->full_name, call->full_name ? call->name : NULL, call->file,
                                 call->module};
    for (size_t index = 0; index < G_N_ELEMENTS(texts); index++)
      matches |= text_matches(matching, texts[index]);
  }
  return matches;
}

// It drops a word as it starts. Only where it is built in does that look like the program's.
static bool is_tcmallocs_own(const struct analysis *analysis, uint32_t number) {
  FOR_EACH_CALL(call, analysis, profile_stack(analysis->profile, number)) {
    return g_str_equal(analysis_call(analysis, call)->name, "MallocExtension::Register");
  }
  return false;
}

static void add(uint64_t *bytes, uint64_t *blocks, const struct retainer *retainer) {
  *bytes = saturating_add(*bytes, retainer->bytes);
  *blocks = saturating_add(*blocks, retainer->blocks);
}

static void add_retainer(struct analysis *analysis, const struct matching *matching,
                         const struct retainer *retainer) {
  const uint32_t stack = retainer->subject - 1,
                 dropped =
                     retainer->parent
                         ? profile_retainer(analysis->profile, retainer->parent - 1)->subject - 1
                         : stack;
  struct losses *own = &analysis->losses[stack], *leading = &analysis->losses[dropped];
  const bool is_suppressed = stack_matches(matching, stack) || is_tcmallocs_own(analysis, stack);
  if (is_suppressed || (retainer->parent && stack_matches(matching, dropped))) {
    add(&own->suppressed, &own->suppressed_blocks, retainer);
    return;
  }
  add(&own->lost, &own->lost_blocks, retainer);
  if (retainer->parent && retainer->bytes > own->most_with_one)
    own->most_with_one = retainer->bytes, own->that_one = dropped;
  if (retainer->parent)
    add(&leading->lost_with_dropped, &leading->lost_with_dropped_blocks, retainer);
  else
    add(&own->dropped, &own->dropped_blocks, retainer);
}

static void note_unused_patterns(struct analysis *analysis, const bool *has_matched) {
  const GArray *patterns = analysis->options->suppressions;
  g_autoptr(GString) unused = g_string_new(NULL);
  for (size_t index = 0; patterns && index < patterns->len; index++)
    if (!has_matched[index])
      g_string_append_printf(unused, "%sleak:%s", unused->len ? ", " : "",
                             g_array_index(patterns, struct suppression, index).text);
  if (unused->len)
    g_ptr_array_add(
        analysis->notes,
        g_strdup_printf("These suppressions matched nothing that is lost: %s", unused->str));
}

static void note_absence(struct analysis *analysis, enum metric metric) {
  const struct profile *profile = analysis->profile;
  g_autoptr(GError) absence = NULL;
  if (metric_is_in(profile, metric, &absence))
    return;
  const struct process *processes = (const struct process *)profile->processes->data, *first = NULL;
  size_t count = 0;
  for (size_t index = profile->processes->len; index--;)
    if ((metric == METRIC_LOST ? processes[index].run.marking : processes[index].run.retention) !=
        MEMPROF_MARKING_DONE)
      first = &processes[index], count++;
  uint64_t lost = 0;
  for (size_t number = 0; number < profile->retainers->len; number++)
    if (is_lost(profile_retainer(profile, number)))
      lost = saturating_add(lost, profile_retainer(profile, number)->bytes);
  g_autofree char *whose =
      first && count < profile->processes->len
          ? g_strdup_printf(" That is so for %s of %u, such as pid %lu. The others have lost %s; "
                            "name only their files to see more.",
                            count_of(count, "input").text, profile->processes->len,
                            first->run.process_id, bytes_in_words(lost).text)
          : NULL;
  g_ptr_array_add(analysis->notes, g_strdup_printf("T%s.%s", absence->message + 1, whose ?: ""));
}

static bool was_asked_for(const struct profile *profile, bool is_retention) {
  for (size_t index = 0; index < profile->processes->len; index++) {
    const struct memprof_run *run = &g_array_index(profile->processes, struct process, index).run;
    if (is_retention ? run->retention : run->marking)
      return true;
  }
  return false;
}

void find_losses(struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const GArray *patterns = analysis->options->suppressions;
  const bool is_known = metric_is_in(profile, METRIC_LOST, NULL);
  if (was_asked_for(profile, is_known) && analysis->options->audience != FOR_A_GATE)
    note_absence(analysis, is_known ? METRIC_RETAINED : METRIC_LOST);
  if (!is_known)
    return;
  g_autoptr(GHashTable) verdicts = g_hash_table_new(NULL, NULL);
  g_autofree bool *has_matched = g_new0(bool, patterns ? patterns->len + 1 : 1);
  const struct matching matching = {analysis, verdicts, has_matched};
  for (size_t number = 0; number < profile->retainers->len; number++) {
    if (!is_lost(profile_retainer(profile, number)))
      continue;
    analysis->losses = analysis->losses ?: g_new0(struct losses, profile->stacks->len);
    add_retainer(analysis, &matching, profile_retainer(profile, number));
  }
  note_unused_patterns(analysis, has_matched);
}

uint32_t lost_mostly_with(const struct analysis *analysis, const struct site *site) {
  struct losses most = {0};
  FOR_EACH_STACK_OF(stack, analysis, site) {
    if (losses_of(analysis, stack).most_with_one > most.most_with_one)
      most = losses_of(analysis, stack);
  }
  return most.most_with_one ? most.that_one : NONE;
}
