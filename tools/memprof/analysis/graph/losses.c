#include "analysis/graph/losses.h"

#include "analysis/graph/suppressions.h"
#include "profile/leak_context.h"
#include "profile/retainers.h"

enum verdict_on_text { UNTRIED, UNMATCHED, MATCHED };

// One list of suppressions, and what it has been tried on.
struct matching {
  struct stored_suppressions list; // Its patterns are NULL if there are none.
  GHashTable *verdicts;            // By interned text.
  bool *matched;                   // By pattern; may be NULL.
};

static bool text_matches(const struct matching *matching, const char *text) {
  const GArray *patterns = matching->list.patterns;
  int verdict = GPOINTER_TO_INT(g_hash_table_lookup(matching->verdicts, text));
  if (verdict != UNTRIED)
    return verdict == MATCHED;
  verdict = UNMATCHED;
  for (size_t index = 0; index < patterns->len; index++) {
    if (!suppression_matches(&g_array_index(patterns, struct suppression, index), text))
      continue;
    verdict = MATCHED;
    if (matching->matched)
      matching->matched[index] = true;
  }
  g_hash_table_insert(matching->verdicts, (char *)text, GINT_TO_POINTER(verdict));
  return verdict == MATCHED;
}

// Whether a pattern matches the allocation function that the stack called. Older versions of
// LeakSanitizer show C functions with a prefix, which many files have kept.
static bool function_called_matches(const struct profile *profile, const struct matching *matching,
                                    const struct stack *stack) {
  static const char *const names[MEMPROF_ALLOCATION_FUNCTION_COUNT][2] = {
#define NAMES(constant, symbol, name) [MEMPROF_CALLS_##constant] = {name, "__interceptor_" symbol},
      MEMPROF_ALLOCATION_FUNCTIONS(NAMES)};
  const size_t function =
      stack->depth ? function_called_at(profile, *profile_frames_of(profile, stack)) : 0;
  const bool is_c = function && function < MEMPROF_CALLS_NEW;
  const bool matches = text_matches(matching, names[function][0]);
  return (is_c && text_matches(matching, names[function][1])) || matches;
}

// Tries every call, even after a match, so that no pattern is wrongly reported as unused.
static bool stack_matches(const struct analysis *analysis, const struct matching *matching,
                          uint32_t number) {
  if (!matching->list.patterns || !matching->list.patterns->len)
    return false;
  const struct stack *stack = profile_stack(analysis->profile, number);
  bool matches = function_called_matches(analysis->profile, matching, stack);
  FOR_EACH_CALL(each, analysis, stack) {
    const struct call *call = analysis_call(analysis, each);
    const char *const texts[] = {call->full_name, call->full_name ? call->name : NULL, call->file,
                                 call->module};
    for (size_t index = 0; index < G_N_ELEMENTS(texts); index++)
      matches |= text_matches(matching, texts[index]);
  }
  return matches;
}

// Whether the list suppresses the blocks of `stack` that were lost with those of `dropped`.
static bool suppresses(const struct analysis *analysis, const struct matching *matching,
                       uint32_t stack, uint32_t dropped) {
  return matching->list.off_by || stack_matches(analysis, matching, stack) ||
         (dropped != stack && stack_matches(analysis, matching, dropped));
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

static void add_retainer(struct analysis *analysis, const struct matching *given,
                         const struct matching *stored, const struct retainer *retainer) {
  const uint32_t stack = retainer->subject - 1,
                 dropped =
                     retainer->parent
                         ? profile_retainer(analysis->profile, retainer->parent - 1)->subject - 1
                         : stack;
  struct losses *own = &analysis->losses[stack], *leading = &analysis->losses[dropped];
  struct stored_effect *effect = &analysis->stored_effect;
  bool is_suppressed =
      suppresses(analysis, given, stack, dropped) || is_tcmallocs_own(analysis, stack);
  if (!is_suppressed && retainer->blocks) {
    is_suppressed = suppresses(analysis, stored, stack, dropped);
    add_to(&effect->suppressed, is_suppressed ? retainer->bytes : 0);
    effect->off_by = effect->off_by ?: stored->list.off_by;
    effect->mistake = effect->mistake ?: is_suppressed ? NULL : stored->list.mistake;
  }
  if (is_suppressed) {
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
  const struct matching given = {
      {.patterns = analysis->options->suppressions}, verdicts, analysis->suppression_matched};
  // By number, each parsed when it is first needed.
  g_autofree struct matching *stored = g_new0(struct matching, profile->suppression_texts->len + 1);
  for (size_t number = 0; number < profile->retainers->len; number++) {
    const struct retainer *retainer = profile_retainer(profile, number);
    if (!is_lost(retainer))
      continue;
    const size_t text = analysis->options->ignores_stored_suppressions ? 0 : retainer->suppressions;
    if (!stored[text].verdicts)
      stored[text] =
          (struct matching){suppressions_from_profile(stored_suppressions(profile, text)),
                            g_hash_table_new(NULL, NULL), NULL};
    analysis->losses = analysis->losses ?: g_new0(struct losses, profile->stacks->len);
    add_retainer(analysis, &given, &stored[text], retainer);
  }
  for (size_t text = 0; text <= profile->suppression_texts->len; text++)
    if (stored[text].verdicts)
      g_hash_table_unref(stored[text].verdicts), g_array_unref(stored[text].list.patterns);
}

uint32_t lost_mostly_with(const struct analysis *analysis, const struct site *site) {
  struct losses most = {0};
  FOR_EACH_STACK_OF(stack, analysis, site) {
    if (losses_of(analysis, stack).most_lost_with > most.most_lost_with)
      most = losses_of(analysis, stack);
  }
  return most.most_lost_with ? most.lost_with_stack : NONE;
}
