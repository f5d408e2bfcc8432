#include "cli/view_flags.h"

#include <stdlib.h>

static int run(const struct command *self, char **arguments, GError **error) {
  const GOptionEntry *tables[] = {metric_flags,  ranking_flags, filter_flags,
                                  process_flags, block_flags,   suppression_flags,
                                  symbol_flags,  cold_flags,    NULL};
  allow_ranking_by_growth();
  char **paths = parse_options(self, arguments, tables, error);
  view_as(wants_json ? FOR_PROGRAMS : FOR_PEOPLE);
  const struct analysis *analyses[SIDES];
  if (!paths || !load_analyses(NULL, paths, analyses, error))
    return EXIT_BAD_INPUT;
  const struct terminal terminal = terminal_on(stdout);
  struct report_request request = requested_ranking();
  g_autoptr(owned_growth) found =
      request.is_by_growth ? growth_load(paths, analyses[AFTER], error) : NULL;
  request.growth = found;
  if (!*error && wants_json)
    print_report_json(stdout, analyses[AFTER], request);
  else if (!*error)
    print_report(&terminal, analyses[AFTER], request);
  free_analyses(analyses);
  return *error ? EXIT_BAD_INPUT : EXIT_SUCCESS;
}

const struct command report_command = {
    .name = "report",
    .summary = "Show what held the peak, what leaked, what grows, what churns and what is cold",
    .example = "memprof report memprof.profraw.1234 --by lost",
    .operands = "PROFILE...",
    .details = "A PROFILE is a file or a folder of them; several are summed.\n" PATTERN_HELP,
    .run = run};
