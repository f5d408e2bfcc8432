// The analysis of a profile: its stacks named, filtered and grouped into sites. Every report and
// export is a view of one. It holds facts only; views/ puts them into words.
//
// A site is a line of the user's own code that allocates, directly or through libraries. A frame is
// a code address on a stack, and a call is one function at that address: a frame has several calls
// where functions were inlined. Stacks, calls and sites are referred to by their index.
//
// Invariant: each stack that passes the filters is in exactly one site, so the sites add up to the
//            total. The exception is retained bytes: two sites can retain the same block.
//            Groups of scopes overlap too; see sites/scope_view.h.
#pragma once

#include "analysis/metrics.h"
#include "analysis/sites/cold.h"
#include "analysis/sites/origins.h"
#include "analysis/sites/uncounted_code.h"

// Who reads the result. It decides some defaults, and which notes apply.
enum audience { FOR_PROGRAMS, FOR_PEOPLE, FOR_HTML, FOR_A_GATE };

// What stacks are grouped by. Whichever it is, a group is a `struct site`.
enum grouping {
  BY_SITE,
  BY_STACK,
  BY_THREAD,
  BY_PROCESS,
  BY_TYPE,
  BY_SIZE,
  BY_SCOPE,
  GROUPING_COUNT
};

extern const struct grouping_info {
  const char *name; // As --group takes it.
  const char *noun; // For one group, in a sentence.
  bool has_labels;  // Whether a group is shown by site_label(), and not as a place in the code.
} groupings[GROUPING_COUNT];

// What the user asked for. It does not change once an analysis has begun, and must outlive it.
struct view_options {
  enum audience audience;
  bool judges_resident;  // Whether `memprof check` has a budget for resident memory.
  bool judges_only_lost; // Whether all its budgets are for `lost`, so that sizes do not matter.
  struct search_places places;
  // Filters: lists of patterns, each ending in NULL or itself NULL. A stack must match all four.
  char **functions, **files, **modules, **threads;
  char **types;            // Patterns for block_type_matches(). A filter too.
  char **scopes;           // Patterns as above. A stack must be in a scope that matches.
  char **processes;        // As `wanted_processes` in sum_options.
  char **skipped;          // Patterns for functions that never name a site.
  bool skips_wrappers;     // Whether to skip those that sites/wrappers.h detects too.
  bool drops_live_at_exec; // As in sum_options.
  // Whether to keep stacks apart by thread name, and by process if there are few, so that the HTML
  // report can filter by them. The figures of the sites stay the same.
  bool is_broken_down;
  bool keeps_all_processes_apart;
  bool keeps_scopes_apart; // Even if no filter or grouping needs that.
  bool has_scope_frames;   // For an export: each stack gets outer frames for its scopes.
  char *pool;              // The pool to analyse, or NULL for malloc's heap.
  size_t pool_limit;       // How many pools get an analysis of their own as well.
  enum { GROWTH_UNWANTED, GROWTH_IF_KNOWN, GROWTH_REQUIRED } growth;
  enum grouping grouping;
  // For an export: BY_TYPE or BY_SIZE adds a frame for that to each stack. Otherwise BY_SITE.
  enum grouping label_frames;
  struct cold_rule cold_rule;
  GArray *suppressions; // May be NULL.
  gboolean ignores_stored_suppressions;
};

static inline bool has_labels(const struct view_options *options) {
  return groupings[options->grouping].has_labels;
}

static inline bool asks_for_threads(const struct view_options *options) {
  return options->threads || options->grouping == BY_THREAD;
}

// Whether there is a filter other than --scope.
static inline bool has_stack_filters(const struct view_options *options) {
  return options->types || options->functions || options->files || options->modules ||
         options->threads;
}

static inline bool has_filters(const struct view_options *options) {
  return has_stack_filters(options) || options->scopes;
}

static inline bool asks_for_scopes(const struct view_options *options) {
  return options->scopes || options->grouping == BY_SCOPE || options->has_scope_frames;
}

enum { NONE = UINT32_MAX };

struct site {
  uint64_t values[METRIC_COUNT];
  uint32_t call;        // The call that names it; with labels, any stack's.
  uint32_t first_stack; // A list, linked by stack_role.next.
  uint32_t stack_count;
  uint64_t dropped_with_all; // The bytes of its dropped blocks, and of those lost with them.
};

// What the leak scan found, as FIGURE(name in JSON). Lost blocks are unreachable. A dropped block
// is the top of a lost structure, and the blocks below it are lost with it. Suppressed blocks count
// only in the `suppressed` figures.
#define LOSS_FIGURES(FIGURE)                                                                       \
  FIGURE(lost)                                                                                     \
  FIGURE(lost_blocks)                                                                              \
  FIGURE(dropped)                                                                                  \
  FIGURE(dropped_blocks)                                                                           \
  FIGURE(lost_with_dropped) /* Bytes of any stack. */                                              \
  FIGURE(lost_with_dropped_blocks) FIGURE(suppressed) FIGURE(suppressed_blocks)

struct losses {
#define LOSS_FIELD(name) uint64_t name;
  LOSS_FIGURES(LOSS_FIELD)
  // Of one stack's lost bytes, the most that went with the dropped blocks of a single stack, which
  // is `lost_with_stack`.
  uint64_t most_lost_with;
  uint32_t lost_with_stack;
};

// What the analysis has decided about one stack.
struct stack_role {
  uint32_t site; // NONE if filtered out.
  uint32_t next;
  uint32_t call; // The call that names its site.
  bool is_cold;
  bool is_kept; // Whether a system library keeps its live blocks on purpose, so they are no leak.
};

// What the analysis has decided about one call.
struct call_role {
  uint32_t place; // Equal for calls with the same function, file and line.
  uint8_t origin; // An enum origin (sites/origins.h).
  uint8_t filters_met;
  uint8_t keeping;    // An enum keeping (sites/origins.h).
  bool is_in_runtime; // In the allocator or a runtime library, regardless of --skip.
};

// The sum of the figures of a site's stacks, or of all stacks.
struct totals {
  uint64_t values[METRIC_COUNT];
  struct measures sum;
  struct losses losses;
  uint64_t reachable, reachable_blocks; // Without the blocks that are kept on purpose.
  uint64_t leaked_blocks, kept_bytes, kept_blocks;
  uint64_t too_deep_allocations, broken_allocations, too_many_allocations;
};

// What the suppressions that are stored in the profile have done. The texts are printable.
struct stored_effect {
  uint64_t suppressed; // The bytes that only they suppress.
  const char *off_by;  // What turned leak checking off in a process that lost blocks, or NULL.
  const char *mistake; // Suppressions that could not be read, in a process that has leaks; or NULL.
};

struct analysis {
  struct profile *profile;
  const struct view_options *options;
  struct symbols symbols;
  struct call_role *call_roles;   // By call.
  struct stack_role *stack_roles; // By stack.
  struct losses *losses;          // By stack; NULL if nothing is lost.
  uint64_t *retained;             // Bytes, by stack; NULL if the profile lacks the metric.
  struct label *labels;           // By stack: its type and its sizes.
  bool *suppression_matched;      // By suppression; NULL without a leak scan.
  struct stored_effect stored_effect;
  GArray *sites;
  struct scope_view *scope_view; // NULL unless the options ask for scopes.
  GHashTable *known_wrappers;    // Their interned names; NULL unless the options skip wrappers.
  GPtrArray *wrappers;           // The names of those that were skipped, most allocations first.
  struct totals totals;
  GHashTable *large_totals;             // A cache of site_totals(), for sites with many stacks.
  struct uncounted_code uncounted_code; // Sought only where reads and writes are known.
  unsigned summed_metrics;      // A bit for each metric that the profile has and that adds up.
  uint64_t unnamed_allocations; // Those of unknown threads, if the options ask for threads.
  uint64_t duration;            // Milliseconds; for LLVM's profiles, the longest lifetime.
  GPtrArray *pools;             // An analysis for each of up to `pool_limit` pools.
  struct growth *growth;        // NULL unless the options ask for it and there is a series.
  struct inputs *inputs;        // Kept until `growth` has been found, or for HTML to the end.
  GPtrArray *unused_binaries;   // From find_unused_binaries(), if the caller sets it.
};
typedef struct analysis owned_analysis;

// Reads and analyses the profiles at `paths`. The wrappers of `earlier`, which may be NULL, count
// as wrappers here too, so that sites keep their names from one profile to the next.
struct analysis *analysis_load(char *const *paths, const struct view_options *options,
                               const struct analysis *earlier, GError **error);

// The first half of analysis_load(), which stops before there are sites.
struct analysis *analysis_open(char *const *paths, const struct view_options *options,
                               const struct analysis *earlier, GError **error);

// The second half. A baseline passes the analysis that it is compared with as `later`, so that both
// skip the same wrappers. Fails only if growth is required and cannot be found.
bool analysis_finish(struct analysis *analysis, const struct analysis *later, GError **error);

void analysis_free(struct analysis *analysis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_analysis, analysis_free)

uint64_t stack_value(const struct analysis *analysis, uint32_t stack, enum metric metric);

// What --idle found for the stack. All zeros if a runtime library keeps its blocks on purpose.
const struct idle_figures *stack_idle(const struct analysis *analysis, uint32_t stack);

// Adds a stack's figures to its site and to the totals.
void count_stack(struct analysis *analysis, struct site *site, uint32_t stack);

// A new array of the stack's call numbers, innermost first, leaving out the allocator itself.
GArray *stack_calls(const struct analysis *analysis, uint32_t stack);

struct totals site_totals(const struct analysis *analysis, const struct site *site);
// The site's stack with the highest value of the metric.
uint32_t heaviest_stack(const struct analysis *analysis, const struct site *site,
                        enum metric metric);

// The type and the range of sizes that all the site's blocks have.
struct label common_label(const struct analysis *analysis, const struct site *site);

// The thread name, process, scope, type or size that the site stands for, printable and interned.
// NULL if the grouping has no labels.
const char *site_label(const struct analysis *analysis, const struct site *site);

// NULL unless the grouping is by process.
const struct process *site_process(const struct analysis *analysis, const struct site *site);

// The sum of the access histograms of the site's stacks, as uint64_t. Empty if they have none.
GArray *site_histogram(const struct analysis *analysis, const struct site *site);

// The sites with a value above zero, highest first; at most `limit`, unless that is 0. For
// METRIC_LOST, sites that dropped blocks come first, ranked by `dropped_with_all`.
GPtrArray *rank_sites(const struct analysis *analysis, enum metric metric, size_t limit);

static inline const struct call *analysis_call(const struct analysis *analysis, uint32_t number) {
  return symbols_call(&analysis->symbols, number);
}

static inline const struct site *analysis_site(const struct analysis *analysis, size_t number) {
  return &g_array_index(analysis->sites, struct site, number);
}

// Loops over the calls of a `struct stack`, innermost first. `break` leaves only the current frame.
#define FOR_EACH_CALL(call, analysis, stack)                                                       \
  for (const uint32_t *frame = profile_frames_of((analysis)->profile, stack),                      \
                      *end = frame + (stack)->depth;                                               \
       frame < end; frame++)                                                                       \
    for (uint32_t call = (analysis)->symbols.calls_of_frame[*frame].first,                         \
                  last = (call) + (analysis)->symbols.calls_of_frame[*frame].count;                \
         (call) < last; (call)++)

#define FOR_EACH_STACK_OF(stack, analysis, site)                                                   \
  for (uint32_t stack = (site)->first_stack; (stack) != NONE;                                      \
       (stack) = (analysis)->stack_roles[stack].next)

// Loops over the stacks that pass the filters.
#define FOR_EACH_STACK(stack, analysis)                                                            \
  for (uint32_t stack = 0; (stack) < (analysis)->profile->stacks->len; (stack)++)                  \
    if ((analysis)->stack_roles[stack].site != NONE)
