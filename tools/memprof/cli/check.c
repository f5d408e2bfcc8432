#include "cli/view_flags.h"
#include "views/inspection.h"
#include "views/notes.h"
#include "views/verdict.h"

#include <stdlib.h>

struct check_request {
  struct view_request view; // First, since its flags' callbacks get the same pointer.
  GArray *budgets;
  gboolean allows_incomplete;
};

// `flag` is "--" and the name of the figure to limit.
static gboolean take_budget(const char *flag, const char *value, struct check_request *request,
                            GError **error) {
  bool added = budgets_add_flag(request->budgets, flag + 2, value, error);
  g_prefix_error(error, "%s: ", flag);
  return added;
}

static gboolean take_file(const char *flag, const char *path, struct check_request *request,
                          GError **error) {
  return (void)flag, budgets_add_file(request->budgets, path, error);
}

// Refuses a budget whose figure the profile cannot give, since it would pass without having been
// tested.
static bool can_judge(const struct analysis *analysis, const struct budget *budget,
                      const char *path, GError **error) {
  if (!analysis)
    return FAILURE(error, "a limit that begins with + needs --baseline");
  const char *refusal = why_unjudgeable(analysis, budget->function, budget->is_resident);
  if (refusal)
    return FAILURE(error, "%s: %s", path, refusal);
  // After attaching, the RSS is known although `mapped` is not.
  const bool has_rss = !analysis->profile->pool_name && profile_rss_sample(analysis->profile);
  const char *lack =
      budget->is_resident && !has_rss ? why_absent(analysis->profile, METRIC_MAPPED) : NULL;
  if (budget->is_resident && analysis->options->threads)
    lack = "it is a process's, and not a thread's; leave out --thread";
  bool can = lack ? FAILURE(error, "the profile has no 'resident' figure: %s", lack)
                  : budget->is_resident || require_metric(analysis->profile, budget->metric, error);
  if (can && analysis->options->threads && !analysis->sites->len)
    can = FAILURE(error,
                  "no thread of that name allocated; `memprof report --group thread` lists them");
  if (can && budget->function && analysis->symbols.missing_file)
    can = FAILURE(error, "cannot tell what is in %s: %s", budget->function,
                  analysis->symbols.missing_file);
  g_prefix_error(error, "%s: ", path);
  return can;
}

static int judge(const struct check_request *request, const struct analysis *const analyses[SIDES],
                 const char *baseline, const char *path, GError **error) {
  const GArray *budgets = request->budgets;
  FOR_EACH_IN(budgets, budget, budget) {
    if (!can_judge(analyses[AFTER], budget, path, error) ||
        (budget->kind != BUDGET_ABSOLUTE && !can_judge(analyses[BEFORE], budget, baseline, error)))
      return EXIT_BAD_INPUT;
    if (budget->kind != BUDGET_ABSOLUTE &&
        is_lower_bound(analyses[BEFORE]->profile, budget->metric))
      return FAILURE_WITH(
          EXIT_BAD_INPUT, error, "%s: '%s' is only a lower bound, and so no baseline: %s", baseline,
          metrics[budget->metric].name, why_not_scanned(analyses[BEFORE]->profile, budget->metric));
    if (budget->function && !function_exists(analyses[AFTER], budget->function))
      return FAILURE_WITH(
          EXIT_BAD_INPUT, error,
          "%s: no function of the program or its libraries matches '%s'; is it "
          "misspelt, or stripped? If it never allocates, give the binary with --binary",
          path, budget->function);
  }
  const struct terminal terminal = terminal_on(stdout);
  enum verdict worst = VERDICT_WITHIN;
  FOR_EACH_IN(budgets, budget, budget) {
    enum verdict verdict = print_verdict(&terminal, analyses, budget, request->allows_incomplete);
    worst = MAX(worst, verdict);
  }
  g_autoptr(GPtrArray) notes = notes_of_both(analyses);
  print_notes(&terminal, notes);
  // Even --allow-incomplete passes no figure that is missing for a whole process.
  for (size_t index = 0; worst != VERDICT_OVER && index < budgets->len; index++)
    if (is_lower_bound(analyses[AFTER]->profile,
                       g_array_index(budgets, struct budget, index).metric))
      return FAILURE_WITH(EXIT_BAD_INPUT, error,
                          "%s: '%s' is only a lower bound; --process chooses the scanned processes",
                          path, metrics[g_array_index(budgets, struct budget, index).metric].name);
  if (worst == VERDICT_IN_DOUBT && !request->allows_incomplete)
    return FAILURE_WITH(EXIT_BAD_INPUT, error,
                        "%s: too incomplete to pass; --allow-incomplete judges it as it is", path);
  return worst == VERDICT_OVER ? EXIT_OVER_BUDGET : EXIT_SUCCESS;
}

static int run(const struct command *self, char **arguments, GError **error) {
  g_autofree char *baseline = NULL;
  g_autoptr(GArray) budgets = budgets_new();
  struct check_request request = {DEFAULT_VIEW_REQUEST, budgets, FALSE};
  const char *const form = "[FUNCTION=]LIMIT";
  const GOptionEntry own[] = {
      {"peak", 0, 0, G_OPTION_ARG_CALLBACK, take_budget,
       "The most bytes held at once; repeatable, like the next three", form},
      {"lost", 0, 0, G_OPTION_ARG_CALLBACK, take_budget, "Bytes that nothing reachable points to",
       form},
      {"leaked", 0, 0, G_OPTION_ARG_CALLBACK, take_budget,
       "Bytes never freed, or live at an inspection", form},
      {"allocations", 0, 0, G_OPTION_ARG_CALLBACK, take_budget, "Number of allocations", form},
      {"resident", 0, 0, G_OPTION_ARG_CALLBACK, take_budget,
       "Resident memory at its highest, without the profiler's", "LIMIT"},
      {"budgets", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, take_file,
       "Read budgets from a file", "FILE"},
      {"baseline", 0, 0, G_OPTION_ARG_FILENAME, &baseline, "What limits with a + are relative to",
       "PROFILE"},
      {"allow-incomplete", 0, 0, G_OPTION_ARG_NONE, &request.allows_incomplete,
       "Let estimates, snapshots, and runs with crashed or unseen parts pass", NULL},
      G_OPTION_ENTRY_NULL};
  const GOptionEntry *tables[] = {own, VIEW_FLAGS(&request.view, ANALYSIS_FLAGS), NULL};
  char **paths = parse_options_into(&request, self, arguments, tables, error);
  if (paths && !budgets->len)
    return FAILURE_WITH(EXIT_BAD_INPUT, error, "no budget was given; see `memprof check --help`");
  struct view_options options = view_options_for(&request.view, FOR_A_GATE);
  for (size_t index = 0; index < budgets->len; index++)
    options.judges_resident |= g_array_index(budgets, struct budget, index).is_resident;
  const struct analysis *analyses[SIDES];
  if (!paths || !load_analyses(baseline, paths, &options, METRIC_COUNT, analyses, error))
    return EXIT_BAD_INPUT;
  int status = judge(&request, analyses, baseline, paths[0], error);
  free_analyses(analyses);
  return status;
}

const struct command check_command = {
    .name = "check",
    .summary = "Hold a profile against budgets, as a gate for CI",
    .example = "memprof check memprof.profraw.* --peak 64MiB --lost 0 --allocations parse=25k",
    .operands = "PROFILE...",
    .details =
        "A LIMIT is an amount, or growth over the baseline such as +10% or +1MiB. A FUNCTION's\n"
        "budget includes all that it calls. A file has one budget a line, for any metric\n"
        "or for resident:\n"
        "  peak <= 64 MiB\n"
        "  allocations in Parser::* <= +5%   # a comment\n"
        "The exit status is 0 within budget, 1 over it, and 2 for a usage or input error or a\n"
        "profile that is too incomplete to pass.",
    .run = run};
