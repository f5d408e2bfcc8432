#include "cli/view_flags.h"

#include <stdlib.h>

static gboolean take_grouping(const char *flag, const char *value, void *unused, GError **error) {
  (void)unused;
  view_options.by_stack = g_str_equal(value, "stack");
  return view_options.by_stack || g_str_equal(value, "site") ||
         FAILURE(error, "%s takes site or stack, not '%s'", flag, value);
}

static int run(const struct command *self, char **arguments, GError **error) {
  const GOptionEntry own[] = {{"group", 0, 0, G_OPTION_ARG_CALLBACK, take_grouping,
                               "Rank each site (the default) or whole stack", "site|stack"},
                              G_OPTION_ENTRY_NULL};
  const GOptionEntry *tables[] = {metric_flags, ranking_flags, own, filter_flags,
                                  symbol_flags, cold_flags,    NULL};
  char **paths = parse_options(self, arguments, tables, error);
  const struct analysis *analyses[SIDES];
  if (!paths || !load_analyses(NULL, paths, analyses, error))
    return EXIT_BAD_INPUT;
  const struct page page = page_on(stdout);
  if (wants_json)
    print_report_json(stdout, analyses[AFTER], requested_ranking());
  else
    print_report(&page, analyses[AFTER], requested_ranking());
  free_analyses(analyses);
  return EXIT_SUCCESS;
}

const struct command report_command = {
    .name = "report",
    .summary = "Show what held the peak, what leaked, what churns and what is cold",
    .example = "memprof report memprof.profraw.1234 --by leaked",
    .operands = "PROFILE...",
    .details = "A PROFILE is a file or a folder of them; several are summed.\n" PATTERN_HELP,
    .run = run};
