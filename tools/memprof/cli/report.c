// `memprof report` and `memprof diff`, which take the same options.

#include "cli/view_flags.h"
#include "views/diff.h"
#include "views/layout.h"

#include <stdlib.h>

static int run(const struct command *self, char **arguments, GError **error) {
  const bool is_diff = self == &diff_command;
  struct view_request view = DEFAULT_VIEW_REQUEST;
  view.allows_growth = !is_diff;
  g_autofree char *layout = NULL;
  const GOptionEntry own[] = {{"layout", 0, 0, G_OPTION_ARG_FILENAME, &layout,
                               "Show this type's fields, holes, cache lines and accesses", "TYPE"},
                              G_OPTION_ENTRY_NULL};
  const GOptionEntry *tables[] = {VIEW_FLAGS(&view, FLAGS_BY, FLAGS_TOP, FLAGS_GROUP, FLAGS_JSON,
                                             FLAGS_FILTERS, ANALYSIS_FLAGS),
                                  is_diff ? NULL : VIEW_FLAGS(&view, FLAGS_FULL), own, NULL};
  g_auto(GStrv) given = g_strdupv(arguments + 1);
  char **paths = parse_options_into(&view, self, arguments, tables, error);
  if (is_diff && paths && g_strv_length(paths) != 2)
    return FAILURE_WITH(EXIT_BAD_INPUT, error,
                        "name two profiles or folders: the old, then the new");
  struct view_options options =
      view_options_for(&view, view.wants_json ? FOR_PROGRAMS : FOR_PEOPLE);
  // The verdict says what grows, and idle memory has its course over a series.
  if ((view.metric == METRIC_IDLE || view.metric == METRIC_COUNT) && !is_diff && !layout &&
      !view.is_by_growth)
    options.growth = GROWTH_IF_KNOWN;
  const struct analysis *analyses[SIDES];
  if (!paths || !load_analyses(is_diff ? paths[0] : NULL, paths + is_diff, &options, view.metric,
                               analyses, error))
    return EXIT_BAD_INPUT;
  const struct terminal terminal = terminal_on(stdout);
  struct report_request ranking = requested_ranking(&view);
  ranking.arguments = given;
  bool is_shown = true;
  if (layout)
    is_shown =
        print_layouts(&terminal, analyses[AFTER], layout, ranking.top, view.wants_json, error);
  else if (is_diff && view.wants_json)
    print_diff_json(stdout, analyses, ranking);
  else if (is_diff)
    print_diff(&terminal, analyses, ranking);
  else if (view.wants_json)
    print_report_json(stdout, analyses[AFTER], ranking);
  else
    print_report(&terminal, analyses[AFTER], ranking);
  free_analyses(analyses);
  return is_shown ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}

const struct command report_command = {
    .name = "report",
    .summary = "Show what held the peak, what leaked, what grows, what churns and what is cold",
    .example = "memprof report memprof.profraw.1234 --by lost",
    .operands = "PROFILE...",
    .details = "A PROFILE is a file or a folder of them; several are summed.\n" PATTERN_HELP,
    .run = run};

const struct command diff_command = {
    .name = "diff",
    .summary = "Rank the sites that grew and shrank between two profiles",
    .example = "memprof diff before.profraw after.profraw --binary app.before",
    .operands = "OLD NEW",
    .details = "They may be of different builds, or two snapshots of one process.\n" PATTERN_HELP,
    .run = run};
