#include "cli/view_flags.h"

#include "analysis/graph/suppressions.h"

enum { OVERVIEW_SITES = 3, RANKED_SITES = 10 };

struct view_options view_options = {.cold_rule = {COMPILER_COLD_DENSITY, COMPILER_COLD_LIFETIME}};
gboolean wants_json;
static enum metric chosen_metric = METRIC_COUNT;
static bool is_by_growth, may_be_by_growth;
static gboolean skips_wrappers = -1; // Until a flag says.
static size_t chosen_top = SIZE_MAX;

static gboolean take_metric(const char *flag, const char *value, void *unused, GError **error) {
  (void)flag, (void)unused;
  chosen_metric = METRIC_COUNT;
  if ((is_by_growth = !g_ascii_strcasecmp(value, "growth")))
    return may_be_by_growth || FAILURE(error, "only `memprof report` ranks by growth");
  g_autoptr(GError) unknown = NULL;
  return metric_named(value, &chosen_metric, &unknown) ||
         FAILURE(error, "%s%s", unknown->message, may_be_by_growth ? " growth" : "");
}

void allow_ranking_by_growth(void) { may_be_by_growth = true; }

static gboolean take_top(const char *flag, const char *value, void *unused, GError **error) {
  (void)unused;
  return g_ascii_string_to_unsigned(value, 10, 0, INT32_MAX, &chosen_top, NULL) ||
         FAILURE(error, "%s takes a number of sites, not '%s'", flag, value);
}

static gboolean take_grouping(const char *flag, const char *value, void *unused, GError **error) {
  (void)unused;
  static const char *const names[] = {"site", "stack", "thread", "process"};
  for (view_options.grouping = 0; view_options.grouping < G_N_ELEMENTS(names);
       view_options.grouping++)
    if (!g_ascii_strcasecmp(value, names[view_options.grouping]))
      return TRUE;
  return FAILURE(error, "%s takes site, stack, thread or process, not '%s'", flag, value);
}

static gboolean take_suppressions(const char *flag, const char *path, void *unused,
                                  GError **error) {
  (void)flag, (void)unused;
  view_options.suppressions = view_options.suppressions ?: suppressions_new();
  return suppressions_add_file(view_options.suppressions, path, error);
}

const GOptionEntry suppression_flags[] = {
    {"suppressions", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, take_suppressions,
     "Do not count as lost what LeakSanitizer's suppressions match; repeatable", "FILE"},
    G_OPTION_ENTRY_NULL};

#define PLACE_FLAGS                                                                                \
  {"binary",                                                                                       \
   0,                                                                                              \
   0,                                                                                              \
   G_OPTION_ARG_FILENAME_ARRAY,                                                                    \
   &view_options.places.binaries,                                                                  \
   "A program, library or debug file that has moved; repeatable",                                  \
   "FILE"},                                                                                        \
      {"search",                                                                                   \
       0,                                                                                          \
       0,                                                                                          \
       G_OPTION_ARG_FILENAME_ARRAY,                                                                \
       &view_options.places.folders,                                                               \
       "Look in this folder for such files, by build id; repeatable",                              \
       "FOLDER"}

const GOptionEntry place_flags[] = {PLACE_FLAGS, G_OPTION_ENTRY_NULL};

const GOptionEntry symbol_flags[] = {
    PLACE_FLAGS,
    {"skip", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &view_options.skipped,
     "An allocation wrapper: name sites by its callers; repeatable", "PATTERN"},
    {"skip-wrappers", 0, 0, G_OPTION_ARG_NONE, &skips_wrappers,
     "The same for those that the profile shows; the default for text and HTML", NULL},
    {"keep-wrappers", 0, G_OPTION_FLAG_REVERSE, G_OPTION_ARG_NONE, &skips_wrappers,
     "Do not; the default for JSON and other exports", NULL},
    G_OPTION_ENTRY_NULL};

const GOptionEntry process_flags[] = {
    {"process", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &view_options.processes,
     "Count only this process: an id, a program, or a word of its title; repeatable", "PID|NAME"},
    G_OPTION_ENTRY_NULL};

const GOptionEntry filter_flags[] = {
    {"function", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &view_options.functions,
     "Count only stacks through this function; repeatable", "PATTERN"},
    {"file", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &view_options.files, "The same for a source file",
     "PATTERN"},
    {"module", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &view_options.modules,
     "The same for a program or library", "PATTERN"},
    G_OPTION_ENTRY_NULL};

const GOptionEntry block_flags[] = {
    {"thread", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &view_options.threads,
     "Count only blocks that threads of this name allocated; repeatable", "NAME"},
    {"pool", 0, 0, G_OPTION_ARG_FILENAME, &view_options.pool,
     "Count the blocks of this pool, in place of malloc's", "NAME"},
    G_OPTION_ENTRY_NULL};

const GOptionEntry cold_flags[] = {
    {"cold-lifetime", 0, 0, G_OPTION_ARG_DOUBLE, &view_options.cold_rule.lifetime,
     "Cold blocks live at least this long (200)", "SECONDS"},
    {"cold-density", 0, 0, G_OPTION_ARG_DOUBLE, &view_options.cold_rule.density,
     "and get fewer accesses per byte and second (0.05)", "DENSITY"},
    G_OPTION_ENTRY_NULL};

const GOptionEntry metric_flags[] = {{"by", 0, 0, G_OPTION_ARG_CALLBACK, take_metric,
                                      "peak, lost, leaked, retained, allocations, bytes, "
                                      "temporary, accesses, reads, writes, cold or mapped; in a "
                                      "report, also growth",
                                      "METRIC"},
                                     G_OPTION_ENTRY_NULL};

#define GROUPING_FLAG                                                                              \
  {"group",                                                                                        \
   0,                                                                                              \
   0,                                                                                              \
   G_OPTION_ARG_CALLBACK,                                                                          \
   take_grouping,                                                                                  \
   "Rank each site (the default), whole stack, thread name or process",                            \
   "GROUP"}

const GOptionEntry grouping_flags[] = {GROUPING_FLAG, G_OPTION_ENTRY_NULL};

const GOptionEntry rooting_flags[] = {{"group", 0, 0, G_OPTION_ARG_CALLBACK, take_grouping,
                                       "Keep processes apart; not for massif", "process"},
                                      G_OPTION_ENTRY_NULL};

const GOptionEntry ranking_flags[] = {
    {"top", 0, 0, G_OPTION_ARG_CALLBACK, take_top,
     "Show this many sites; 0 shows all (3, or 10 with --by)", "N"},
    GROUPING_FLAG,
    {"json", 0, 0, G_OPTION_ARG_NONE, &wants_json, "Print JSON", NULL},
    G_OPTION_ENTRY_NULL};

void view_as(enum audience audience) {
  view_options.audience = audience;
  if (skips_wrappers < 0 ? audience != FOR_PROGRAMS : skips_wrappers)
    view_options.wrappers = view_options.wrappers ?: g_hash_table_new(NULL, NULL);
  view_options.drops_live_at_exec =
      (audience == FOR_PEOPLE || audience == FOR_HTML) && chosen_metric == METRIC_COUNT;
  view_options.is_broken_down = audience == FOR_HTML;
  if (audience == FOR_HTML && view_options.grouping == BY_PROCESS)
    view_options.grouping = BY_SITE, view_options.keeps_all_processes_apart = true;
}

static struct analysis *open_one(char **paths, GError **error) {
  g_autoptr(owned_analysis) loaded = analysis_open(paths, &view_options, error);
  if (loaded && chosen_metric != METRIC_COUNT &&
      !metric_is_in(loaded->profile, chosen_metric, error)) {
    g_prefix_error(error, "%s%s: ", paths[0], paths[1] ? " or another input" : "");
    return NULL;
  }
  return g_steal_pointer(&loaded);
}

// Both are opened first, so that each passes over the other's wrappers too.
bool load_analyses(char *baseline, char **paths, const struct analysis *analyses[SIDES],
                   GError **error) {
  struct analysis *before = NULL, *after = NULL;
  if (!(view_options.cold_rule.density >= 0 && view_options.cold_rule.lifetime >= 0))
    return FAILURE(error, "--cold-lifetime and --cold-density cannot be negative");
  if ((baseline && !(before = open_one((char *[]){baseline, NULL}, error))) ||
      !(after = open_one(paths, error))) {
    g_clear_pointer(&before, analysis_free);
    return false;
  }
  if (before)
    analysis_finish(before);
  analysis_finish(after);
  analyses[BEFORE] = before, analyses[AFTER] = after;
  const struct profile *profiles[] = {analyses[AFTER]->profile,
                                      baseline ? analyses[BEFORE]->profile : NULL};
  note_unused_binaries(analyses[AFTER]->notes, &view_options.places, profiles, baseline ? 2 : 1);
  return true;
}

void free_analyses(const struct analysis *analyses[SIDES]) {
  for (enum side side = 0; side < SIDES; side++)
    if (analyses[side])
      analysis_free((struct analysis *)analyses[side]);
}

struct report_request requested_ranking(void) {
  size_t usual =
      chosen_metric == METRIC_COUNT && !wants_json && !is_by_growth ? OVERVIEW_SITES : RANKED_SITES;
  return (struct report_request){chosen_metric, chosen_top == SIZE_MAX ? usual : chosen_top, NULL,
                                 is_by_growth};
}
