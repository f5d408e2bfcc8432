#include "cli/view_flags.h"

#include <stdlib.h>

static int run(const struct command *self, char **arguments, GError **error) {
  struct view_request view = DEFAULT_VIEW_REQUEST;
  view.allows_growth = true;
  const GOptionEntry *tables[] = {VIEW_FLAGS(&view, FLAGS_BY, FLAGS_TOP, FLAGS_GROUP, FLAGS_JSON,
                                             FLAGS_FILTERS, ANALYSIS_FLAGS),
                                  NULL};
  char **paths = parse_options_into(&view, self, arguments, tables, error);
  const struct view_options options =
      view_options_for(&view, view.wants_json ? FOR_PROGRAMS : FOR_PEOPLE);
  const struct analysis *analyses[SIDES];
  if (!paths || !load_analyses(NULL, paths, &options, view.metric, analyses, error))
    return EXIT_BAD_INPUT;
  const struct terminal terminal = terminal_on(stdout);
  if (view.wants_json)
    print_report_json(stdout, analyses[AFTER], requested_ranking(&view));
  else
    print_report(&terminal, analyses[AFTER], requested_ranking(&view));
  free_analyses(analyses);
  return EXIT_SUCCESS;
}

const struct command report_command = {
    .name = "report",
    .summary = "Show what held the peak, what leaked, what grows, what churns and what is cold",
    .example = "memprof report memprof.profraw.1234 --by lost",
    .operands = "PROFILE...",
    .details = "A PROFILE is a file or a folder of them; several are summed.\n" PATTERN_HELP,
    .run = run};
