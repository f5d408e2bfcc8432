// The flags that several commands share for choosing, filtering and ranking what is shown, and the
// loading of profiles as those flags ask. Each command parses into a view_request of its own.
#pragma once

#include "analysis/compare/pairing.h"
#include "cli/command.h"
#include "views/report.h"

// What one command line says about the view.
struct view_request {
  struct view_options options; // Without the defaults that view_options_for() adds.
  enum metric metric;          // METRIC_COUNT without --by.
  size_t top;                  // SIZE_MAX without --top.
  // Whether the command takes --by growth, and whether that was given.
  bool allows_growth, is_by_growth;
  gboolean skips_wrappers;        // -1 unless a flag says.
  gboolean wants_json, wants_all; // --json and --full.
};

#define DEFAULT_VIEW_REQUEST                                                                       \
  ((struct view_request){.options.cold_rule = {COMPILER_COLD_DENSITY, COMPILER_COLD_LIFETIME},     \
                         .metric = METRIC_COUNT,                                                   \
                         .top = SIZE_MAX,                                                          \
                         .skips_wrappers = -1})

// Flags that a command takes all or none of.
enum flag_group {
  FLAGS_END,
  FLAGS_BY,
  FLAGS_TOP,
  FLAGS_GROUP,
  FLAGS_EXPORT_GROUP, // --group, with the help for an export.
  FLAGS_JSON,
  FLAGS_FULL,
  FLAGS_FILTERS, // --function, --file and --module.
  FLAGS_TYPE,
  FLAGS_PROCESS,
  FLAGS_BLOCKS, // --thread and --pool.
  FLAGS_SCOPE,
  FLAGS_SUPPRESSIONS,
  FLAGS_PLACES,   // --binary and --search.
  FLAGS_WRAPPERS, // --skip, --skip-wrappers and --keep-wrappers.
  FLAGS_COLD,
};

// The groups of every command that analyses profile files.
#define ANALYSIS_FLAGS                                                                             \
  FLAGS_TYPE, FLAGS_PROCESS, FLAGS_BLOCKS, FLAGS_SCOPE, FLAGS_SUPPRESSIONS, FLAGS_PLACES,          \
      FLAGS_WRAPPERS, FLAGS_COLD

#define FULL_HELP "Print every ranking, finding and note, and not only what matters most"

enum { VIEW_FLAG_LIMIT = 32 }; // More than there are.

// Fills `table` with the flags of `groups`, bound to `request`, and returns it.
const GOptionEntry *view_flags(GOptionEntry table[VIEW_FLAG_LIMIT], struct view_request *request,
                               const enum flag_group *groups);

// A table for parse_options_into(), which must get the same request. It lasts to the end of the
// enclosing block. The help lists the groups in the order given.
#define VIEW_FLAGS(request, ...)                                                                   \
  view_flags((GOptionEntry[VIEW_FLAG_LIMIT]){{0}}, request,                                        \
             (enum flag_group[]){__VA_ARGS__, FLAGS_END})

// The request's options, with the defaults that depend on who reads the result.
struct view_options view_options_for(const struct view_request *request, enum audience audience);

struct report_request requested_ranking(const struct view_request *request);

// Loads the profiles at `paths` and, unless it is NULL, the baseline. Fails unless both have
// `metric`, which may be METRIC_COUNT for none. Release them with free_analyses().
bool load_analyses(char *baseline, char **paths, const struct view_options *options,
                   enum metric metric, const struct analysis *analyses[SIDES], GError **error);
void free_analyses(const struct analysis *analyses[SIDES]);

#define PATTERN_HELP                                                                               \
  "A PATTERN is a whole name, or its end after a :: or a /. It may have the wildcards * and ?."
