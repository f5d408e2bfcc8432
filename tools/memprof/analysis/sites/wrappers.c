#include "analysis/sites/wrappers.h"

#include "analysis/sites/named_frames.h"

#include <string.h>

// Both bound the search: how many layers of wrappers it finds, and how many levels of a stack it
// examines for the evidence.
enum { ROUND_LIMIT = 12, CHAIN_LIMIT = 3 };

// A wrapper with an ordinary name allocates within this many lines of its start.
enum { FIRST_LINES = 4 };

// The evidence for a wrapper: first for an ordinary name, then for a name that suggests an
// allocator. A wrapper allocates on few lines, for many callers that ask for different sizes. A
// constructor also has many callers, but they all get one size.
static const struct evidence {
  size_t most_places, least_callers, least_sizes;
} needed[] = {{1, 4, 4}, {4, 2, 2}};

// The innermost calls of a stack that could name its site, starting with the call that names it
// now.
struct head {
  uint32_t stack, count;
  uint32_t calls[CHAIN_LIMIT + 1];
  bool is_through_library; // The first call allocates through a container or the like.
};

struct sizes {
  uint64_t least, most;
  double bytes, blocks;
};

static bool is_known_wrapper(const struct analysis *analysis, uint32_t call) {
  return g_hash_table_contains(analysis->known_wrappers, analysis_call(analysis, call)->name);
}

static void mark_wrappers(struct analysis *analysis) {
  for (uint32_t call = 0; call < analysis->symbols.calls->len; call++)
    if (analysis->call_roles[call].origin > ORIGIN_WRAPPER && is_known_wrapper(analysis, call))
      analysis->call_roles[call].origin = ORIGIN_WRAPPER;
}

// The call that names the stack's site, or NONE if it has none outside the runtime libraries.
static uint32_t naming_call(const struct analysis *analysis, const struct stack *stack) {
  uint32_t innermost = NONE;
  int best = ORIGIN_WRAPPER;
  FOR_EACH_CALL(call, analysis, stack) {
    if (analysis->call_roles[call].origin > best)
      best = analysis->call_roles[call].origin, innermost = call;
    if (best == ORIGIN_USER)
      return nearest_named_call(analysis, stack, innermost);
  }
  return innermost == NONE ? NONE : nearest_named_call(analysis, stack, innermost);
}

static struct head head_of(const struct analysis *analysis, uint32_t number) {
  const struct stack *stack = profile_stack(analysis->profile, number);
  const uint32_t first = naming_call(analysis, stack);
  struct head head = {.stack = number};
  if (first == NONE)
    return head;
  FOR_EACH_CALL(call, analysis, stack) {
    const int origin = analysis->call_roles[call].origin;
    if (!head.count && call != first)
      head.is_through_library |= origin == ORIGIN_RUNTIME;
    else if (origin == analysis->call_roles[first].origin)
      head.calls[head.count++] = call;
    if (head.count > CHAIN_LIMIT)
      return head;
  }
  return head;
}

static bool has_allocator_name(const struct call *call) {
  static const char *const words[] = {"alloc", "strdup", "strndup", "memdup", "memalign", "mmap"};
  g_autofree char *name = g_ascii_strdown(call->name, -1);
  const char *last = strrchr(name, ':') ?: name;
  for (size_t index = 0; call->full_name && index < G_N_ELEMENTS(words); index++)
    if (strstr(last, words[index]))
      return true;
  return false;
}

// Counts the different functions, or without `by_function` the different lines, at one level of the
// heads.
static size_t count_different(const struct analysis *analysis, const GArray *heads, size_t level,
                              bool by_function) {
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  FOR_EACH_IN(heads, head, head) {
    if (head->count > level)
      g_hash_table_add(
          seen, by_function ? (void *)analysis_call(analysis, head->calls[level])->name
                            : GUINT_TO_POINTER(analysis->call_roles[head->calls[level]].place));
  }
  return g_hash_table_size(seen);
}

// Counts the different ranges of sizes that the lines at `level` ask for. Returns 1 if their mean
// sizes are alike.
static size_t count_sizes(const struct analysis *analysis, const GArray *heads, size_t level) {
  g_autoptr(GHashTable) requests = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                        ranges = g_hash_table_new(NULL, NULL);
  FOR_EACH_IN(heads, head, head) {
    if (head->count <= level)
      continue;
    void *place = GUINT_TO_POINTER(analysis->call_roles[head->calls[level]].place);
    struct sizes *sizes = g_hash_table_lookup(requests, place);
    if (!sizes)
      g_hash_table_insert(requests, place,
                          sizes = g_memdup2(&(struct sizes){.least = UINT64_MAX}, sizeof *sizes));
    sizes->least = MIN(sizes->least, MEASURE(analysis->profile, head->stack, mib.min_size));
    sizes->most = MAX(sizes->most, MEASURE(analysis->profile, head->stack, mib.max_size));
    sizes->bytes += (double)MEASURE(analysis->profile, head->stack, mib.total_size);
    sizes->blocks += (double)MEASURE(analysis->profile, head->stack, mib.alloc_count);
  }
  double lowest = G_MAXDOUBLE, highest = 0;
  GHashTableIter each;
  g_hash_table_iter_init(&each, requests);
  for (struct sizes *sizes; g_hash_table_iter_next(&each, NULL, (void **)&sizes);) {
    g_hash_table_add(ranges, GSIZE_TO_POINTER(hash_add(hash_add(1, sizes->least), sizes->most)));
    lowest = MIN(lowest, sizes->bytes / sizes->blocks),
    highest = MAX(highest, sizes->bytes / sizes->blocks);
  }
  return highest >= 1.5 * lowest ? g_hash_table_size(ranges) : 1;
}

// Whether the function at `level` of the heads, whose name does not suggest an allocator, may do
// nothing but pass a request on. One that fills a container, or frees its blocks at once, uses the
// memory itself.
static bool may_only_pass_on(const struct analysis *analysis, const GArray *heads, size_t level,
                             GHashTable *stack_counts) {
  const struct call *call =
      analysis_call(analysis, ((const struct head *)heads->data)->calls[level]);
  uint64_t allocations = 0, temporary = 0;
  if (heads->len < GPOINTER_TO_SIZE(g_hash_table_lookup(stack_counts, call->name)))
    return false;
  if (!call->full_name)
    return !level;
  FOR_EACH_IN(heads, head, head) {
    if (head->is_through_library)
      return false;
    add_to(&allocations, MEASURE(analysis->profile, head->stack, mib.alloc_count));
    add_to(&temporary, MEASURE(analysis->profile, head->stack, figures.temporary_blocks));
  }
  return temporary <= allocations / 2 &&
         (!call->function_line || (int64_t)call->line - call->function_line <= FIRST_LINES);
}

// Whether the function in which all of `heads` begin is a wrapper.
static bool is_wrapper(const struct analysis *analysis, const GArray *heads,
                       GHashTable *stack_counts) {
  const struct head *first = (const struct head *)heads->data;
  for (size_t level = 0; level < CHAIN_LIMIT && level < first->count; level++) {
    const struct call *call = analysis_call(analysis, first->calls[level]);
    const bool is_named_so = has_allocator_name(call);
    const struct evidence least = needed[is_named_so];
    const size_t callers = count_different(analysis, heads, level + 1, true);
    if ((!is_named_so && !may_only_pass_on(analysis, heads, level, stack_counts)) ||
        g_str_equal(call->name, "main") ||
        count_different(analysis, heads, level, false) > least.most_places)
      return false;
    if ((is_named_so ? count_different(analysis, heads, level + 1, false) : callers) >=
            least.least_callers &&
        count_sizes(analysis, heads, level + 1) >= least.least_sizes)
      // Without its source lines, a function that does real work looks the same.
      return is_named_so || !call->full_name || call->function_line;
    if (callers > 1 && !is_named_so)
      return false;
  }
  return false;
}

static bool find_more(struct analysis *analysis, GArray *pending, GHashTable *stack_counts) {
  g_autoptr(GHashTable) by_function =
      g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
  FOR_EACH_IN(pending, head, head) {
    const char *name = head->count ? analysis_call(analysis, *head->calls)->name : NULL;
    if (name && !g_hash_table_contains(by_function, name))
      g_hash_table_insert(by_function, (char *)name, g_array_new(FALSE, FALSE, sizeof *head));
    if (name)
      g_array_append_vals(g_hash_table_lookup(by_function, name), head, 1);
  }
  const size_t known = g_hash_table_size(analysis->known_wrappers);
  GHashTableIter each;
  g_hash_table_iter_init(&each, by_function);
  for (void *name, *heads; g_hash_table_iter_next(&each, &name, &heads);)
    if (is_wrapper(analysis, heads, stack_counts))
      g_hash_table_add(analysis->known_wrappers, name);
  return g_hash_table_size(analysis->known_wrappers) > known;
}

static bool has_wrapper(const struct analysis *analysis, const struct head *head) {
  for (size_t level = 0; level < head->count; level++)
    if (analysis->call_roles[head->calls[level]].origin == ORIGIN_WRAPPER)
      return true;
  return false;
}

// Counts how often each function name appears on the stacks that allocate.
static GHashTable *count_stacks(const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  g_autofree size_t *by_frame = g_new0(size_t, profile->frames->len + 1);
  GHashTable *counts = g_hash_table_new(NULL, NULL);
  for (size_t number = 0; number < profile->stacks->len; number++) {
    const struct stack *stack = profile_stack(profile, number);
    for (size_t depth = MEASURE(profile, number, mib.alloc_count) ? stack->depth : 0; depth--;)
      by_frame[profile_frames_of(profile, stack)[depth]]++;
  }
  FOR_EACH_IN(analysis->symbols.calls, call, call) {
    g_hash_table_insert(counts, (char *)call->name,
                        GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(counts, call->name)) +
                                         by_frame[call->frame]));
  }
  return counts;
}

void adopt_wrappers(struct analysis *analysis, const struct analysis *other) {
  if (!other || !other->known_wrappers)
    return;
  GHashTableIter each;
  g_hash_table_iter_init(&each, other->known_wrappers);
  for (void *name; g_hash_table_iter_next(&each, &name, NULL);)
    g_hash_table_add(analysis->known_wrappers, name);
  mark_wrappers(analysis);
}

void find_wrappers(struct analysis *analysis, const struct analysis *earlier,
                   const struct analysis *whole) {
  if (!analysis->options->skips_wrappers)
    return;
  analysis->known_wrappers = g_hash_table_new(NULL, NULL);
  adopt_wrappers(analysis, whole ?: earlier);
  if (whole)
    return;
  g_autoptr(GArray) heads = g_array_new(FALSE, FALSE, sizeof(struct head));
  g_autoptr(GHashTable) stack_counts = count_stacks(analysis);
  for (uint32_t number = 0; number < analysis->profile->stacks->len; number++)
    if (MEASURE(analysis->profile, number, mib.alloc_count))
      g_array_append_vals(heads, (struct head[]){head_of(analysis, number)}, 1);
  for (int round = 0; round < ROUND_LIMIT && find_more(analysis, heads, stack_counts); round++) {
    mark_wrappers(analysis);
    for (struct head *head = (struct head *)heads->data;
         head < (struct head *)heads->data + heads->len; head++)
      if (has_wrapper(analysis, head))
        *head = head_of(analysis, head->stack);
  }
}

static int busier_first(const void *left, const void *right, void *counts) {
  const char *first = *(const char *const *)left, *second = *(const char *const *)right;
  const size_t values[] = {GPOINTER_TO_SIZE(g_hash_table_lookup(counts, first)),
                           GPOINTER_TO_SIZE(g_hash_table_lookup(counts, second))};
  return (values[0] < values[1]) - (values[0] > values[1]) ?: strcmp(first, second);
}

static void count_wrappers_of(struct analysis *analysis, uint32_t number, GHashTable *counts) {
  const struct stack *stack = profile_stack(analysis->profile, number);
  FOR_EACH_CALL(call, analysis, stack) {
    const char *name = analysis_call(analysis, call)->name;
    if (call == analysis->stack_roles[number].call)
      return;
    if (analysis->call_roles[call].origin == ORIGIN_WRAPPER &&
        g_hash_table_insert(counts, (char *)name,
                            GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(counts, name)) +
                                             MEASURE(analysis->profile, number, mib.alloc_count))))
      g_ptr_array_add(analysis->wrappers, (char *)name);
  }
}

void list_wrappers(struct analysis *analysis) {
  if (!analysis->known_wrappers || !g_hash_table_size(analysis->known_wrappers))
    return;
  g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
  FOR_EACH_STACK(stack, analysis) { count_wrappers_of(analysis, stack, counts); }
  g_ptr_array_sort_with_data(analysis->wrappers, busier_first, counts);
}
