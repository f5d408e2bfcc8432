#include "analysis/graph/losses.h"

#include "analysis/graph/suppressions.h"
#include "profile/retainers.h"

enum verdict_on_text { UNTRIED, UNMATCHED, MATCHED };

struct matching {
  const struct analysis *analysis;
  GHashTable *verdicts; // By interned text.
};

static bool text_matches(const struct matching *matching, const char *text) {
  const GArray *patterns = matching->analysis->options->suppressions;
  int verdict = GPOINTER_TO_INT(g_hash_table_lookup(matching->verdicts, text));
  if (verdict != UNTRIED)
    return verdict == MATCHED;
  verdict = UNMATCHED;
  for (size_t index = 0; index < patterns->len; index++)
    if (suppression_matches(&g_array_index(patterns, struct suppression, index), text))
      matching->analysis->suppression_matched[index] = true, verdict = MATCHED;
  g_hash_table_insert(matching->verdicts, (char *)text, GINT_TO_POINTER(verdict));
  return verdict == MATCHED;
}

// Tries every call, even after a match, so that no pattern is wrongly reported as unused.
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

// tcmalloc leaks one word as it starts. Where it is linked statically, that looks like the
// program's leak.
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
  if (retainer->parent && retainer->bytes > own->most_lost_with)
    own->most_lost_with = retainer->bytes, own->lost_with_stack = dropped;
  if (retainer->parent)
    add(&leading->lost_with_dropped, &leading->lost_with_dropped_blocks, retainer);
  else
    add(&own->dropped, &own->dropped_blocks, retainer);
}

void find_losses(struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const GArray *patterns = analysis->options->suppressions;
  if (!metric_is_in(profile, METRIC_LOST))
    return;
  g_autoptr(GHashTable) verdicts = g_hash_table_new(NULL, NULL);
  analysis->suppression_matched = g_new0(bool, patterns ? patterns->len + 1 : 1);
  const struct matching matching = {analysis, verdicts};
  for (size_t number = 0; number < profile->retainers->len; number++) {
    if (!is_lost(profile_retainer(profile, number)))
      continue;
    analysis->losses = analysis->losses ?: g_new0(struct losses, profile->stacks->len);
    add_retainer(analysis, &matching, profile_retainer(profile, number));
  }
}

uint32_t lost_mostly_with(const struct analysis *analysis, const struct site *site) {
  struct losses most = {0};
  FOR_EACH_STACK_OF(stack, analysis, site) {
    if (losses_of(analysis, stack).most_lost_with > most.most_lost_with)
      most = losses_of(analysis, stack);
  }
  return most.most_lost_with ? most.lost_with_stack : NONE;
}
