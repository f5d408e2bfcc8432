// The options that the commands which show profiles have in common.
#pragma once

#include "analysis/compare/pairing.h"
#include "cli/command.h"
#include "views/report.h"

// Where symbols are, which stacks and blocks count, and the cold rule.
extern const GOptionEntry symbol_flags[], filter_flags[], block_flags[], suppression_flags[],
    cold_flags[];
// --process; and of the first table, only --binary and --search.
extern const GOptionEntry process_flags[], place_flags[];
// --by; --group; the same for an export; and --top with --group and --json.
extern const GOptionEntry metric_flags[], grouping_flags[], rooting_flags[], ranking_flags[];

// Before parsing.
void allow_ranking_by_growth(void);

// Filled in by parse_options() with the tables above.
extern struct view_options view_options;
extern gboolean wants_json;

// After parsing: settles the options whose default depends on who reads the result.
void view_as(enum audience audience);

// Loads the profiles that the operands name and, unless it is NULL, the one to compare them with.
// Fails unless both have the metric of --by. Release them with free_analyses().
bool load_analyses(char *baseline, char **paths, const struct analysis *analyses[SIDES],
                   GError **error);
void free_analyses(const struct analysis *analyses[SIDES]);

// Call after loading.
struct report_request requested_ranking(void);

#define PATTERN_HELP                                                                               \
  "A PATTERN is a whole name, or its end after a :: or a /. It may have the wildcards * and ?."
