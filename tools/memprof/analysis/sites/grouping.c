#include "analysis/sites/grouping.h"

#include "analysis/sites/named_frames.h"
#include "analysis/sites/patterns.h"
#include "analysis/sites/scope_view.h"
#include "analysis/sites/site_types.h"
#include "profile/processes.h"
#include "support/text.h"
#include "symbolize/label_names.h"

const struct grouping_info groupings[GROUPING_COUNT] = {
    [BY_SITE] = {"site", "site", false},
    [BY_STACK] = {"stack", "stack", false},
    [BY_THREAD] = {"thread", "thread name", true},
    [BY_PROCESS] = {"process", "process", true},
    [BY_TYPE] = {"type", "type", true},
    [BY_SCOPE] = {"scope", "scope", true},
    [BY_SIZE] = {"size", "size", true}};

enum { FILTER_FUNCTION = 1, FILTER_FILE = 2, FILTER_MODULE = 4 };

static bool any_pattern(char **patterns, const char *text) {
  for (; patterns && *patterns; patterns++)
    if (pattern_matches(*patterns, text))
      return true;
  return false;
}

static bool any_function(char **patterns, const struct call *call) {
  for (; patterns && *patterns; patterns++)
    if (function_matches(*patterns, call))
      return true;
  return false;
}

struct place_key {
  const char *function, *home; // The home is the file, or else the module.
  int64_t line;
};

void give_calls_roles(struct analysis *analysis) {
  const struct view_options *options = analysis->options;
  struct index places = {0};
  g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(struct place_key));
  analysis->call_roles = g_new(struct call_role, analysis->symbols.calls->len);
  for (uint32_t number = 0; number < analysis->symbols.calls->len; number++) {
    const struct call *call = analysis_call(analysis, number);
    const struct place_key key = {call->name, call->file ?: call->module, call->line};
    const enum origin origin = !call->is_label ? origin_of(call, &analysis->symbols) : ORIGIN_USER;
    analysis->call_roles[number] = (struct call_role){
        .place = index_intern(&places, keys, &key, sizeof key),
        .origin = any_function(options->skipped, call) ? ORIGIN_ALLOCATOR : origin,
        .filters_met = any_function(options->functions, call) * FILTER_FUNCTION |
                       any_pattern(options->files, call->file) * FILTER_FILE |
                       (any_pattern(options->modules, call->module) ||
                        any_pattern(options->modules, call->module_name)) *
                           FILTER_MODULE,
        .is_in_runtime = origin <= ORIGIN_RUNTIME,
        .keeping = origin == ORIGIN_RUNTIME ? keeping_of(call) : KEEPS_NONE};
  }
  index_clear(&places);
}

// Whether a runtime library keeps the stack's live blocks on purpose. Only the innermost calls
// count, up to the first that is outside those libraries.
static bool is_kept_on_purpose(const struct analysis *analysis, uint32_t number) {
  const struct profile *profile = analysis->profile;
  bool is_kept = false, is_innermost = true;
  FOR_EACH_CALL(call, analysis, profile_stack(profile, number)) {
    struct call_role role = analysis->call_roles[call];
    if (!role.is_in_runtime)
      return is_kept;
    if (role.keeping == KEEPS_FOR_THREADS)
      return !MEASURE(profile, number, figures.most_unjoined_threads);
    is_kept |= role.keeping == KEEPS_ANY ||
               (role.keeping == KEEPS_WHAT_IT_LOADS && !is_innermost) ||
               (role.keeping == KEEPS_A_FEW &&
                MEASURE(profile, number, figures.most_live_blocks) <= FEW_BLOCKS);
    is_innermost &= role.origin == ORIGIN_ALLOCATOR;
  }
  return is_kept;
}

// Returns the stack's innermost call of those with the best origin, or NONE for an empty stack.
// Sets `*passes` to whether the stack passes the filters.
static uint32_t choose_call(const struct analysis *analysis, const struct stack *stack,
                            bool *passes) {
  const struct view_options *options = analysis->options;
  unsigned unmet = !!options->functions * FILTER_FUNCTION | !!options->files * FILTER_FILE |
                   !!options->modules * FILTER_MODULE;
  uint32_t chosen = NONE;
  int best = -1;
  FOR_EACH_CALL(call, analysis, stack) {
    struct call_role role = analysis->call_roles[call];
    if (chosen != NONE && analysis_call(analysis, call)->is_label)
      continue; // An export has put it outside a recorded stack.
    unmet &= ~(unsigned)role.filters_met;
    if (role.origin > best) {
      best = role.origin;
      chosen = call;
    }
    if (best == ORIGIN_USER && !unmet)
      return *passes = true, chosen;
  }
  *passes = !unmet && chosen != NONE;
  return chosen;
}

static const char *thread_of(const struct profile *profile, uint32_t stack) {
  return profile_thread_name(profile, profile_stack(profile, stack)->thread_name)
             ?: MEMPROF_OTHER_THREADS;
}

const struct process *site_process(const struct analysis *analysis, const struct site *site) {
  return analysis->options->grouping == BY_PROCESS
             ? process_of_stack(analysis->profile,
                                profile_stack(analysis->profile, site->first_stack))
             : NULL;
}

// The name of the stack's type or size, if the grouping is by one of those. Otherwise NULL.
static const char *type_or_size_of(const struct analysis *analysis, uint32_t stack) {
  const enum grouping grouping = analysis->options->grouping;
  return grouping == BY_TYPE || grouping == BY_SIZE
             ? label_name(label_part(analysis->labels[stack], grouping == BY_TYPE))
             : NULL;
}

const char *site_label(const struct analysis *analysis, const struct site *site) {
  if (analysis->options->grouping == BY_SCOPE)
    return printable_interned(site_scope(analysis, site) ? site_scope(analysis, site)->name
                                                         : NO_SCOPE);
  return analysis->options->grouping == BY_THREAD
             ? printable_interned(thread_of(analysis->profile, site->first_stack))
         : site_process(analysis, site) ? process_label(site_process(analysis, site))
                                        : type_or_size_of(analysis, site->first_stack);
}

// The kernel cuts a thread's name to 15 bytes, so a longer pattern matches by its start.
static bool names_thread(const char *pattern, const char *name) {
  enum { LONGEST_NAME = 15 };
  return g_pattern_match_simple(pattern, name) ||
         (strlen(name) == LONGEST_NAME && g_str_has_prefix(pattern, name));
}

static bool is_of_wanted_thread(struct analysis *analysis, uint32_t stack) {
  const char *name = thread_of(analysis->profile, stack);
  char **pattern = analysis->options->threads;
  if (asks_for_threads(analysis->options) && g_str_equal(name, MEMPROF_OTHER_THREADS))
    add_to(&analysis->unnamed_allocations, MEASURE(analysis->profile, stack, mib.alloc_count));
  while (pattern && *pattern && !names_thread(*pattern, name))
    pattern++;
  return !pattern || *pattern;
}

// A hash that is equal for stacks that differ only in their thread and process.
static void *key_of_whole(const struct profile *profile, uint32_t number) {
  const struct stack *stack = profile_stack(profile, number);
  uint64_t key = stack->flags;
  for (size_t depth = 0; depth + (profile->options.processes != 0) < stack->depth; depth++)
    key = hash_add(key, profile_frames_of(profile, stack)[depth] + UINT64_C(1));
  return GSIZE_TO_POINTER(key);
}

// Stacks that were split by thread or process only for the HTML report are judged together, as the
// compiler would judge them.
static void find_cold_stacks(struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  if (!metric_is_in(profile, METRIC_COLD))
    return;
  const bool is_joint = analysis->options->is_broken_down && !analysis->options->threads &&
                        !asks_for_scopes(analysis->options);
  g_autoptr(GHashTable) sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  for (uint32_t number = 0; is_joint && number < profile->stacks->len; number++) {
    const struct mp_mib mib = stack_mib(profile, number);
    struct mp_mib *sum = g_hash_table_lookup(sums, key_of_whole(profile, number));
    if (sum)
      mp_mib_merge(sum, &mib);
    else
      g_hash_table_insert(sums, key_of_whole(profile, number), g_memdup2(&mib, sizeof mib));
  }
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    const struct mp_mib own = stack_mib(profile, number),
                        *judged = is_joint
                                      ? g_hash_table_lookup(sums, key_of_whole(profile, number))
                                      : &own;
    analysis->stack_roles[number].is_cold =
        own.alloc_count &&
        is_cold(judge_coldness(analysis->options->cold_rule, judged, analysis->duration));
  }
}

// The number that `table` keeps for an interned name, which is 0 at first.
static uint32_t *number_for(GHashTable *table, const char *name) {
  if (!g_hash_table_contains(table, name))
    g_hash_table_insert(table, (char *)name, g_new0(uint32_t, 1));
  return g_hash_table_lookup(table, name);
}

void group_stacks(struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  // Sites plus 1.
  g_autofree uint32_t *site_of_place = g_new0(uint32_t, analysis->symbols.calls->len);
  g_autofree uint32_t *site_of_label = g_new0(
      uint32_t,
      MAX(MAX(profile->thread_names->len, profile->processes->len), profile->scopes.list->len) + 1);
  g_autoptr(GHashTable) site_of_name = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  const enum grouping grouping = analysis->options->grouping;
  analysis->stack_roles = g_new0(struct stack_role, profile->stacks->len);
  g_autofree bool *is_of_type =
      analysis->options->types ? stacks_of_types(analysis, analysis->options->types) : NULL;
  find_cold_stacks(analysis);
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    struct stack_role *role = &analysis->stack_roles[number];
    bool passes;
    uint32_t call = choose_call(analysis, profile_stack(profile, number), &passes);
    if (call != NONE)
      call = nearest_named_call(analysis, profile_stack(profile, number), call);
    role->call = call;
    role->is_kept = is_kept_on_purpose(analysis, number);
    role->site = NONE;
    if (!passes || is_scope_copy(profile, number) || !is_in_wanted_scope(analysis, number) ||
        (is_of_type && !is_of_type[number]) || !is_of_wanted_thread(analysis, number))
      continue;
    const struct stack *stack = profile_stack(profile, number);
    const char *name = type_or_size_of(analysis, number);
    uint32_t *known =
        name                    ? number_for(site_of_name, name)
        : grouping == BY_SCOPE  ? &site_of_label[scope_group_of(analysis, number)]
        : grouping == BY_THREAD ? &site_of_label[stack->thread_name]
        : grouping == BY_PROCESS
            ? &site_of_label[process_of_stack(profile, stack) - profile_process(profile, 0)]
            : &site_of_place[analysis->call_roles[call].place];
    if (!*known || grouping == BY_STACK) {
      g_array_append_vals(analysis->sites, (&(struct site){.call = call, .first_stack = NONE}), 1);
      *known = analysis->sites->len;
    }
    struct site *site = &g_array_index(analysis->sites, struct site, role->site = *known - 1);
    role->next = site->first_stack;
    site->first_stack = number;
    site->stack_count++;
    count_stack(analysis, site, number);
  }
}
