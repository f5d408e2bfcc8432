// A profile with names, filtered and grouped into sites: what every view and export shows.
//
// A site is a line of the user's own code that allocates, directly or through libraries.
//
// Invariant: each stack that passes the filters is in exactly one site, so the sites add up to the
//            total. Only what they retain overlaps, and its total is what all retain together.
#pragma once

#include "analysis/metrics.h"
#include "analysis/sites/cold.h"
#include "analysis/sites/origins.h"
#include "analysis/sites/uncounted_code.h"

enum audience { FOR_PROGRAMS, FOR_PEOPLE, FOR_HTML, FOR_A_GATE };

struct view_options {
  enum audience audience; // It gets only the notes on what it is shown.
  bool judges_resident;
  struct search_places places;
  // Lists of patterns, each ending in NULL or itself NULL. A stack must match all four kinds.
  char **functions, **files, **modules, **threads;
  char **processes; // See load_options.
  char **skipped;
  // The interned names of the wrappers that have been found, to which each analysis adds. NULL if
  // they are not to be passed over.
  GHashTable *wrappers;
  bool drops_live_at_exec;
  // Stacks are kept apart by thread name, and by process if there are few, with the same figures.
  bool is_broken_down, keeps_all_processes_apart;
  char *pool; // NULL for malloc's heap.
  enum grouping {
    BY_SITE,
    BY_STACK,
    BY_THREAD,
    BY_PROCESS
  } grouping; // What takes the place of a site.
  struct cold_rule cold_rule;
  GArray *suppressions; // May be NULL.
};

static inline bool has_filters(const struct view_options *options) {
  return options->functions || options->files || options->modules || options->threads;
}

enum { NONE = UINT32_MAX };

struct site {
  uint64_t values[METRIC_COUNT];
  uint32_t call;        // For a thread, that of one of its stacks.
  uint32_t first_stack; // The others follow through `next`.
  uint32_t stack_count;
  uint64_t dropped_with_all; // The bytes of its dropped blocks, and of those lost with them.
};

// FIGURE(name), as in JSON; all add up. Only the last two count what is suppressed.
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
  uint64_t most_with_one; // For a stack: the most bytes that went with one stack's dropped blocks.
  uint32_t that_one;
};

struct stack_role {
  uint32_t site; // NONE if filtered out.
  uint32_t next;
  uint32_t call; // That which names its line of the user's code.
  bool is_cold;
  bool is_kept; // What it has live is kept on purpose by a system library, and is no leak.
};

struct call_role {
  uint32_t place; // Equal for calls with the same function, file and line.
  uint8_t origin;
  uint8_t filters_met;
  uint8_t keeping;
  bool is_in_runtime; // Whatever the user skips.
};

// All the figures of some stacks.
struct totals {
  uint64_t values[METRIC_COUNT];
  struct measures sum;
  struct losses losses;
  uint64_t reachable, reachable_blocks; // Of what is not kept on purpose.
  uint64_t leaked_blocks, kept_bytes, kept_blocks;
  uint64_t too_deep_allocations, broken_allocations, too_many_allocations;
};

struct analysis {
  struct profile *profile;
  const struct view_options *options;
  struct symbols symbols;
  struct call_role *call_roles;
  struct stack_role *stack_roles;
  struct losses *losses; // By stack. These two are NULL if there are no holders.
  uint64_t *retained;
  GArray *sites;
  GPtrArray *wrappers; // The names of those that were passed over, by their allocations.
  struct totals totals;
  GHashTable *large_totals; // By site: what site_totals() has found for those of many stacks.
  struct uncounted_code uncounted_code; // Sought only where reads and writes are known.
  bool is_finished;
  unsigned summed_metrics;      // A bit for each that the profile has, and that adds up.
  uint64_t unnamed_allocations; // With threads apart: those that may be any thread's.
  uint64_t duration;            // Milliseconds; for LLVM's profiles, the longest lifetime.
  GPtrArray *notes;             // Sentences that qualify the figures.
};
typedef struct analysis owned_analysis;

struct analysis *analysis_load(char *const *paths, const struct view_options *options,
                               GError **error);
// The same in two steps. The first finds the wrappers, and the second the sites.
struct analysis *analysis_open(char *const *paths, const struct view_options *options,
                               GError **error);
void analysis_finish(struct analysis *analysis);
void analysis_free(struct analysis *analysis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_analysis, analysis_free)

uint64_t stack_value(const struct analysis *analysis, uint32_t stack, enum metric metric);

// Appends the stack's call numbers, innermost first, leaving out the allocator itself.
void stack_calls(const struct analysis *analysis, uint32_t stack, GArray *calls);

struct totals site_totals(const struct analysis *analysis, const struct site *site);
uint32_t heaviest_stack(const struct analysis *analysis, const struct site *site,
                        enum metric metric);

// The thread name or the process that it stands for. Printable and interned, or else NULL.
const char *site_label(const struct analysis *analysis, const struct site *site);

// NULL unless the grouping is by process.
const struct process *site_process(const struct analysis *analysis, const struct site *site);

// The sum of the site's histograms, as uint64_t. Empty without any.
GArray *site_histogram(const struct analysis *analysis, const struct site *site);

// The sites with the highest values above zero, at most `limit` unless that is 0. Of what is lost,
// those that dropped a block come first, by all that was lost with it.
GPtrArray *rank_sites(const struct analysis *analysis, enum metric metric, size_t limit);

static inline const struct call *analysis_call(const struct analysis *analysis, uint32_t number) {
  return symbols_call(&analysis->symbols, number);
}

static inline const struct site *analysis_site(const struct analysis *analysis, size_t number) {
  return &g_array_index(analysis->sites, struct site, number);
}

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

#define FOR_EACH_STACK(stack, analysis)                                                            \
  for (uint32_t stack = 0; (stack) < (analysis)->profile->stacks->len; (stack)++)                  \
    if ((analysis)->stack_roles[stack].site != NONE)
