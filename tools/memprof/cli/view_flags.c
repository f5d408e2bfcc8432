#include "cli/view_flags.h"

#include "analysis/graph/suppressions.h"

enum { OVERVIEW_SITES = 3, RANKED_SITES = 10 };

static gboolean take_metric(const char *flag, const char *value, struct view_request *request,
                            GError **error) {
  (void)flag;
  request->metric = METRIC_COUNT;
  if ((request->is_by_growth = !g_ascii_strcasecmp(value, "growth")))
    return request->allows_growth || FAILURE(error, "only `memprof report` ranks by growth");
  g_autoptr(GError) unknown = NULL;
  return metric_named(value, &request->metric, &unknown) ||
         FAILURE(error, "%s%s", unknown->message, request->allows_growth ? " growth" : "");
}

static gboolean take_top(const char *flag, const char *value, struct view_request *request,
                         GError **error) {
  return g_ascii_string_to_unsigned(value, 10, 0, INT32_MAX, &request->top, NULL) ||
         FAILURE(error, "%s takes a number of sites, not '%s'", flag, value);
}

static gboolean take_grouping(const char *flag, const char *value, struct view_request *request,
                              GError **error) {
  for (enum grouping grouping = 0; grouping < GROUPING_COUNT; grouping++)
    if (!g_ascii_strcasecmp(value, groupings[grouping].name))
      return request->options.grouping = grouping, TRUE;
  return FAILURE(error, "%s takes site, stack, thread, process, scope, type or size, not '%s'",
                 flag, value);
}

static gboolean take_suppressions(const char *flag, const char *path, struct view_request *request,
                                  GError **error) {
  (void)flag;
  request->options.suppressions = request->options.suppressions ?: suppressions_new();
  return suppressions_add_file(request->options.suppressions, path, error);
}

const GOptionEntry *view_flags(GOptionEntry table[VIEW_FLAG_LIMIT], struct view_request *request,
                               const enum flag_group *groups) {
  struct view_options *options = &request->options;
  const GOptionArg call = G_OPTION_ARG_CALLBACK, list = G_OPTION_ARG_FILENAME_ARRAY,
                   none = G_OPTION_ARG_NONE;
#define FLAG(group, name, ...)                                                                     \
  {                                                                                                \
    FLAGS_##group, { name, 0, __VA_ARGS__ }                                                        \
  }
  const struct {
    enum flag_group group;
    GOptionEntry entry;
  } flags[] = {
      FLAG(BY, "by", 0, call, take_metric,
           "peak, lost, leaked, retained, allocations, bytes, temporary, accesses,\n"
           "                                 reads, writes, cold, idle or mapped; in a report, "
           "also growth",
           "METRIC"),
      FLAG(TOP, "top", 0, call, take_top, "Show this many sites; 0 shows all (3, or 10 with --by)",
           "N"),
      FLAG(GROUP, "group", 0, call, take_grouping,
           "Rank each site (the default), whole stack, thread name, process, scope, type or size",
           "GROUP"),
      FLAG(EXPORT_GROUP, "group", 0, call, take_grouping,
           "Keep apart each process (not for massif), scope, type or size", "GROUP"),
      FLAG(FULL, "full", 0, none, &request->wants_all, FULL_HELP, NULL),
      FLAG(JSON, "json", 0, none, &request->wants_json, "Print JSON", NULL),
      FLAG(FILTERS, "function", 0, list, &options->functions,
           "Count only stacks through this function; repeatable", "PATTERN"),
      FLAG(FILTERS, "file", 0, list, &options->files, "The same for a source file", "PATTERN"),
      FLAG(FILTERS, "module", 0, list, &options->modules, "The same for a program or library",
           "PATTERN"),
      FLAG(TYPE, "type", 0, list, &options->types,
           "Count only blocks of this type, or arrays or nodes of it; repeatable", "PATTERN"),
      FLAG(PROCESS, "process", 0, list, &options->processes,
           "Count only this process: an id, a program, or a word of its title; repeatable",
           "PID|NAME"),
      FLAG(BLOCKS, "thread", 0, list, &options->threads,
           "Count only blocks that threads of this name allocated; repeatable", "NAME"),
      FLAG(SCOPE, "scope", 0, list, &options->scopes,
           "Count only blocks allocated in this scope or test, with its own peak; repeatable",
           "NAME"),
      FLAG(BLOCKS, "pool", 0, G_OPTION_ARG_FILENAME, &options->pool,
           "Count the blocks of this pool, in place of malloc's", "NAME"),
      FLAG(SUPPRESSIONS, "suppressions", G_OPTION_FLAG_FILENAME, call, take_suppressions,
           "Do not count as lost what LeakSanitizer's suppressions match; repeatable", "FILE"),
      FLAG(SUPPRESSIONS, "unsuppressed", 0, none, &options->ignores_stored_suppressions,
           "Ignore the suppressions that are stored in the profile", NULL),
      FLAG(PLACES, "binary", 0, list, &options->places.binaries,
           "A program, library or debug file that has moved; repeatable", "FILE"),
      FLAG(PLACES, "search", 0, list, &options->places.folders,
           "Look in this folder for such files, by build id; repeatable", "FOLDER"),
      FLAG(WRAPPERS, "skip", 0, list, &options->skipped,
           "An allocation wrapper: name sites by its callers; repeatable", "PATTERN"),
      FLAG(WRAPPERS, "skip-wrappers", 0, none, &request->skips_wrappers,
           "The same for those that the profile shows; the default for text and HTML", NULL),
      FLAG(WRAPPERS, "keep-wrappers", G_OPTION_FLAG_REVERSE, none, &request->skips_wrappers,
           "Do not; the default for JSON and other exports", NULL),
      FLAG(COLD, "cold-lifetime", 0, G_OPTION_ARG_DOUBLE, &options->cold_rule.lifetime,
           "Cold blocks live at least this long (200)", "SECONDS"),
      FLAG(COLD, "cold-density", 0, G_OPTION_ARG_DOUBLE, &options->cold_rule.density,
           "and get fewer accesses per byte and second (0.05)", "DENSITY")};
  G_STATIC_ASSERT(G_N_ELEMENTS(flags) < VIEW_FLAG_LIMIT);
  for (GOptionEntry *next = table; *groups; groups++)
    for (size_t index = 0; index < G_N_ELEMENTS(flags); index++)
      if (flags[index].group == *groups)
        *next++ = flags[index].entry;
  return table;
}

struct view_options view_options_for(const struct view_request *request, enum audience audience) {
  struct view_options options = request->options;
  options.audience = audience;
  options.skips_wrappers =
      request->skips_wrappers < 0 ? audience != FOR_PROGRAMS : request->skips_wrappers;
  options.drops_live_at_exec =
      (audience == FOR_PEOPLE || audience == FOR_HTML) && request->metric == METRIC_COUNT;
  options.is_broken_down = audience == FOR_HTML;
  if (request->is_by_growth)
    options.growth = GROWTH_REQUIRED;
  if (audience == FOR_HTML && options.grouping == BY_PROCESS)
    options.grouping = BY_SITE, options.keeps_all_processes_apart = true;
  return options;
}

struct report_request requested_ranking(const struct view_request *request) {
  const bool is_overview =
      request->metric == METRIC_COUNT && !request->wants_json && !request->is_by_growth;
  const size_t usual = is_overview ? OVERVIEW_SITES : RANKED_SITES;
  const bool is_top_default = request->top == SIZE_MAX;
  return (struct report_request){.metric = request->metric,
                                 .top = is_top_default ? usual : request->top,
                                 .is_by_growth = request->is_by_growth,
                                 .is_top_default = is_top_default,
                                 .is_full = request->wants_all || !is_top_default ||
                                            request->options.grouping != BY_SITE};
}

static struct analysis *open_one(char **paths, const struct view_options *options,
                                 enum metric metric, const struct analysis *earlier,
                                 GError **error) {
  g_autoptr(owned_analysis) loaded = analysis_open(paths, options, earlier, error);
  if (loaded && metric != METRIC_COUNT && !require_metric(loaded->profile, metric, error)) {
    g_prefix_error(error, "%s%s: ", paths[0], paths[1] ? " or another input" : "");
    return NULL;
  }
  return g_steal_pointer(&loaded);
}

// Both are opened before either is finished, so that each skips the other's wrappers too.
bool load_analyses(char *baseline, char **paths, const struct view_options *options,
                   enum metric metric, const struct analysis *analyses[SIDES], GError **error) {
  g_autoptr(owned_analysis) before = NULL, after = NULL;
  if (!(options->cold_rule.density >= 0 && options->cold_rule.lifetime >= 0))
    return FAILURE(error, "--cold-lifetime and --cold-density cannot be negative");
  if ((baseline &&
       !(before = open_one((char *[]){baseline, NULL}, options, metric, NULL, error))) ||
      !(after = open_one(paths, options, metric, before, error)) ||
      (before && !analysis_finish(before, after, error)) || !analysis_finish(after, NULL, error))
    return false;
  after->unused_binaries =
      find_unused_binaries(&options->places, after->profile, before ? before->profile : NULL);
  analyses[BEFORE] = g_steal_pointer(&before), analyses[AFTER] = g_steal_pointer(&after);
  return true;
}

void free_analyses(const struct analysis *analyses[SIDES]) {
  for (enum side side = 0; side < SIDES; side++)
    if (analyses[side])
      analysis_free((struct analysis *)analyses[side]);
}
