#include "cli/view_flags.h"
#include "views/diff.h"
#include "views/verdict.h"

#include <stdlib.h>

static GArray *budgets;
static gboolean allows_incomplete;

// The flag is "--" and what is limited.
static gboolean take_budget(const char *flag, const char *value, void *unused, GError **error) {
  (void)unused;
  bool added = budgets_add_flag(budgets, flag + 2, value, error);
  g_prefix_error(error, "%s: ", flag);
  return added;
}

static gboolean take_file(const char *flag, const char *path, void *unused, GError **error) {
  return (void)flag, (void)unused, budgets_add_file(budgets, path, error);
}

// A budget that could not fail must not pass.
static bool can_judge(const struct analysis *analysis, const struct budget *budget,
                      const char *path, GError **error) {
  if (!analysis)
    return FAILURE(error, "a limit that begins with + needs --baseline");
  const char *lack = budget->is_resident ? why_no_rss_sample(analysis->profile) : NULL;
  if (budget->is_resident && analysis->options->threads)
    lack = "it is a process's, and not a thread's; leave out --thread";
  bool can = lack ? FAILURE(error, "the profile has no 'resident' figure: %s", lack)
                  : metric_is_in(analysis->profile, budget->metric, error);
  if (can && analysis->options->threads && !analysis->sites->len)
    can = FAILURE(error,
                  "no thread of that name allocated; `memprof report --group thread` lists them");
  if (can && budget->function && analysis->symbols.missing_file)
    can = FAILURE(error, "cannot tell what is in %s: %s", budget->function,
                  analysis->symbols.missing_file);
  g_prefix_error(error, "%s: ", path);
  return can;
}

static int judge(const struct analysis *const analyses[SIDES], const char *baseline,
                 const char *path, GError **error) {
  const struct budget *list = (const struct budget *)budgets->data;
  for (const struct budget *budget = list; budget < list + budgets->len; budget++) {
    if (!can_judge(analyses[AFTER], budget, path, error) ||
        (budget->kind != BUDGET_ABSOLUTE && !can_judge(analyses[BEFORE], budget, baseline, error)))
      return EXIT_BAD_INPUT;
    if (budget->function && !function_exists(analyses[AFTER], budget->function))
      return FAILURE_WITH(
          EXIT_BAD_INPUT, error,
          "%s: no function of the program or its libraries matches '%s'; is it "
          "misspelt, or stripped? If it never allocates, give the binary with --binary",
          path, budget->function);
  }
  const struct terminal terminal = terminal_on(stdout);
  enum verdict worst = VERDICT_WITHIN;
  for (size_t index = 0; index < budgets->len; index++) {
    enum verdict verdict = print_verdict(&terminal, analyses, &list[index], allows_incomplete);
    worst = MAX(worst, verdict);
  }
  g_autoptr(GPtrArray) notes =
      baseline ? notes_of_both(analyses) : g_ptr_array_ref(analyses[AFTER]->notes);
  print_notes(&terminal, notes);
  if (worst == VERDICT_IN_DOUBT && !allows_incomplete)
    return FAILURE_WITH(EXIT_BAD_INPUT, error,
                        "%s: too incomplete to pass; --allow-incomplete judges it as it is", path);
  return worst == VERDICT_OVER ? EXIT_OVER_BUDGET : EXIT_SUCCESS;
}

static int run(const struct command *self, char **arguments, GError **error) {
  g_autofree char *baseline = NULL;
  const char *const form = "[FUNCTION=]LIMIT";
  const GOptionEntry own[] = {
      {"peak", 0, 0, G_OPTION_ARG_CALLBACK, take_budget,
       "The most bytes held at once; repeatable, like the next three", form},
      {"lost", 0, 0, G_OPTION_ARG_CALLBACK, take_budget, "Bytes that nothing reachable points to",
       form},
      {"leaked", 0, 0, G_OPTION_ARG_CALLBACK, take_budget, "Bytes never freed", form},
      {"allocations", 0, 0, G_OPTION_ARG_CALLBACK, take_budget, "Number of allocations", form},
      {"resident", 0, 0, G_OPTION_ARG_CALLBACK, take_budget,
       "Resident memory at its highest, without the profiler's", "LIMIT"},
      {"budgets", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, take_file,
       "Read budgets from a file", "FILE"},
      {"baseline", 0, 0, G_OPTION_ARG_FILENAME, &baseline, "What limits with a + are relative to",
       "PROFILE"},
      {"allow-incomplete", 0, 0, G_OPTION_ARG_NONE, &allows_incomplete,
       "Let estimates, snapshots, and runs with crashed or unseen parts pass", NULL},
      G_OPTION_ENTRY_NULL};
  budgets = budgets_new();
  char **paths =
      parse_options(self, arguments,
                    (const GOptionEntry *[]){own, process_flags, block_flags, suppression_flags,
                                             symbol_flags, cold_flags, NULL},
                    error);
  if (paths && !budgets->len)
    return FAILURE_WITH(EXIT_BAD_INPUT, error, "no budget was given; see `memprof check --help`");
  view_as(FOR_A_GATE);
  for (size_t index = 0; index < budgets->len; index++)
    view_options.judges_resident |= g_array_index(budgets, struct budget, index).is_resident;
  const struct analysis *analyses[SIDES];
  if (!paths || !load_analyses(baseline, paths, analyses, error))
    return EXIT_BAD_INPUT;
  int status = judge(analyses, baseline, paths[0], error);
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
