#include "cli/gate.h"

#include "analysis/sites/site_types.h"
#include "support/output_file.h"
#include "support/text.h"
#include "views/gate_report.h"
#include "views/inspection.h"
#include "views/notes.h"
#include "views/scope_verdicts.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct gate_format {
  const char *name, *extension;
  void (*print)(FILE *stream, const struct gate_result *result);
} formats[] = {
#define LIST_FORMAT(name, extension) {#name, extension, print_gate_##name},
    GATE_FORMATS(LIST_FORMAT)};

struct report {
  const struct gate_format *format;
  char *path; // NULL unless the user has named a file.
};

static void clear_report(void *report) { g_free(((struct report *)report)->path); }

struct gate gate_new(void) {
  struct gate gate = {DEFAULT_VIEW_REQUEST, budgets_new(),
                      .reports = g_array_new(FALSE, FALSE, sizeof(struct report))};
  g_array_set_clear_func(gate.reports, clear_report);
  return gate;
}

void gate_clear(struct gate *gate) {
  g_array_unref(gate->budgets);
  g_array_unref(gate->reports);
  g_free(gate->baseline);
}

// `flag` is "--" and the name of the figure to limit.
static gboolean take_budget(const char *flag, const char *value, struct gate *gate,
                            GError **error) {
  bool added = budgets_add_flag(gate->budgets, flag + 2, value, error);
  g_prefix_error(error, "%s: ", flag);
  return added;
}

static gboolean take_file(const char *flag, const char *path, struct gate *gate, GError **error) {
  return (void)flag, budgets_add_file(gate->budgets, path, error);
}

static gboolean take_baseline(const char *flag, const char *path, struct gate *gate,
                              GError **error) {
  (void)flag, (void)error;
  g_free(gate->baseline);
  gate->baseline = g_strdup(path);
  return TRUE;
}

static gboolean take_allowance(const char *flag, const char *value, struct gate *gate,
                               GError **error) {
  (void)flag, (void)value, (void)error;
  return gate->allows_incomplete = true;
}

// `value` is FORMAT or FORMAT=FILE.
static gboolean take_format(const char *flag, const char *value, struct gate *gate,
                            GError **error) {
  g_auto(GStrv) words = g_strsplit(value, "=", 2);
  for (size_t index = 0; words[0] && index < G_N_ELEMENTS(formats); index++) {
    if (g_ascii_strcasecmp(words[0], formats[index].name))
      continue;
    if (words[1] && !*words[1])
      return FAILURE(error, "%s %s: a file's name is missing", flag, value);
    g_array_append_vals(gate->reports, (&(struct report){&formats[index], g_strdup(words[1])}), 1);
    return TRUE;
  }
  return FAILURE(error, "%s takes text, json, junit, markdown or github, not '%s'", flag, value);
}

#define BUDGET_FLAG(name, help)                                                                    \
  {name, 0, 0, G_OPTION_ARG_CALLBACK, take_budget, help, "[PART=]LIMIT"}
const GOptionEntry gate_flags[] = {
    BUDGET_FLAG("peak", "The most bytes held at once; repeatable, like the next three"),
    BUDGET_FLAG("lost", "Bytes that nothing reachable points to"),
    BUDGET_FLAG("leaked", "Bytes never freed, or live at an inspection"),
    BUDGET_FLAG("allocations", "Number of allocations"),
    {"resident", 0, 0, G_OPTION_ARG_CALLBACK, take_budget,
     "Resident memory at its highest, without the profiler's", "LIMIT"},
    {"budgets", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, take_file,
     "Read budgets from a file", "FILE"},
    {"baseline", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, take_baseline,
     "What limits with a + are relative to", "PROFILE"},
    {"allow-incomplete", 0, G_OPTION_FLAG_NO_ARG, G_OPTION_ARG_CALLBACK, take_allowance,
     "Let estimates, snapshots, and runs with crashed or unseen parts pass", NULL},
    {"format", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, take_format,
     "Give the verdict as text, json, junit, markdown or github; repeatable", "FORMAT[=FILE]"},
    G_OPTION_ENTRY_NULL};

// Refuses a budget whose figure the profile cannot give, since it would pass without having been
// tested.
static bool can_judge(const struct analysis *analysis, const struct budget *budget,
                      const char *path, GError **error) {
  const char *refusal =
      why_unjudgeable(analysis, budget->function && !budget_type(budget), budget->is_resident);
  if (refusal)
    return FAILURE(error, "%s: %s", path, refusal);
  // After attaching, the RSS is known although `mapped` is not.
  const bool has_rss = !analysis->profile->pool_name && profile_rss_sample(analysis->profile);
  const char *lack =
      budget->is_resident && !has_rss ? why_absent(analysis->profile, METRIC_MAPPED) : NULL;
  if (budget->is_resident && analysis->options->threads)
    lack = "it is a process's, and not a thread's; leave out --thread";
  if (budget->is_resident && analysis->options->types)
    lack = "it is a process's, and not a type's; leave out --type";
  if (budget->is_resident && analysis->options->scopes)
    lack = "it is a process's, and not a scope's; leave out --scope";
  if (budget->scope && analysis->options->threads)
    return FAILURE(error, "a budget for scopes is of all their threads; leave out --thread");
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

// Refuses a baseline that gives no limit for the budget. `baseline` may be NULL.
static bool can_be_baseline(const struct gate *gate, const struct analysis *baseline,
                            const struct budget *budget, GError **error) {
  if (budget->kind == BUDGET_ABSOLUTE)
    return true;
  if (!baseline)
    return FAILURE(error, "a limit that begins with + needs --baseline");
  return can_judge(baseline, budget, gate->baseline, error) &&
         (!is_lower_bound(baseline->profile, budget->metric) ||
          FAILURE(error, "%s: '%s' is only a lower bound, and so no baseline: %s", gate->baseline,
                  metrics[budget->metric].name,
                  why_not_scanned(baseline->profile, budget->metric)));
}

// Refuses a budget for a type that no block has, since the type may be misspelt or unknown.
static bool has_blocks_of(const struct analysis *analysis, char *const *types, const char *path,
                          GError **error) {
  g_autofree bool *matching = types && *types ? stacks_of_types(analysis, types) : NULL;
  return !matching || memchr(matching, true, analysis->profile->stacks->len) ||
         FAILURE(error,
                 "%s: no block has a type that matches '%s'; `memprof report --group type` lists "
                 "the types",
                 path, *types);
}

// Refuses a budget that cannot be judged on these analyses.
static bool can_judge_both(const struct gate *gate, const struct analysis *const analyses[SIDES],
                           const struct budget *budget, const char *path, GError **error) {
  g_assert(analyses[AFTER]); // Each group that has a budget is loaded.
  return can_judge(analyses[AFTER], budget, path, error) &&
         can_be_baseline(gate, analyses[BEFORE], budget, error) &&
         has_blocks_of(analyses[AFTER], analyses[AFTER]->options->types, path, error) &&
         has_blocks_of(analyses[AFTER], (char *[]){(char *)budget_type(budget), NULL}, path,
                       error) &&
         (!budget->function || budget_type(budget) ||
          function_exists(analyses[AFTER], budget->function) ||
          FAILURE(error,
                  "%s: no function of the program or its libraries matches '%s'; is it "
                  "misspelt, or stripped? If it never allocates, give the binary with --binary",
                  path, budget->function));
}

// Budgets for scopes need the profiles grouped by scope, and the others by site. So the gate loads
// them once for each kind of budget that it has.
enum budget_group { OF_WHOLE, OF_SCOPES, BUDGET_GROUPS };

static enum budget_group group_of(const struct budget *budget) {
  return budget->scope ? OF_SCOPES : OF_WHOLE;
}

// Whether the group loads the baseline. That need not have scopes if no limit on scopes uses it.
static bool compares(const struct gate *gate, enum budget_group group) {
  FOR_EACH_IN(gate->budgets, budget, budget) {
    if (group_of(budget) == group && (group == OF_WHOLE || budget->kind != BUDGET_ABSOLUTE))
      return true;
  }
  return false;
}

// Sets the options with which to load the profiles. Returns false if the group has no budget.
static bool options_for(const struct gate *gate, enum budget_group group,
                        struct view_options *options) {
  *options = view_options_for(&gate->view, FOR_A_GATE);
  options->grouping = group == OF_SCOPES ? BY_SCOPE : BY_SITE;
  // This lets a verdict name the test. It would widen the bounds on the peak of some stacks.
  options->keeps_scopes_apart = !options->threads;
  options->judges_only_lost = true;
  bool has_budget = false;
  FOR_EACH_IN(gate->budgets, budget, budget) {
    options->judges_only_lost &= budget->metric == METRIC_LOST && !budget->is_resident;
    if (group_of(budget) != group)
      continue;
    has_budget = true;
    options->judges_resident |= budget->is_resident;
    options->keeps_scopes_apart &= !(budget->metric == METRIC_PEAK && budget->function);
  }
  return has_budget;
}

// Loads the baseline, and checks that it gives a limit for each budget.
static bool try_baseline(const struct gate *gate, GError **error) {
  struct view_options options;
  for (enum budget_group group = 0; group < BUDGET_GROUPS; group++) {
    if (!compares(gate, group) || !options_for(gate, group, &options))
      continue;
    g_autoptr(owned_analysis) baseline =
        analysis_load((char *[]){gate->baseline, NULL}, &options, NULL, error);
    FOR_EACH_IN(gate->budgets, budget, budget) {
      if (!baseline ||
          (group_of(budget) == group && !can_be_baseline(gate, baseline, budget, error)))
        return false;
    }
  }
  return true;
}

// Runs try_baseline() in a child process. The command would inherit our peak RSS, and a large
// baseline would raise that.
static bool try_baseline_apart(const struct gate *gate, GError **error) {
  int ends[2];
  if (pipe(ends))
    return true; // The gate finds the mistake after the command.
  const pid_t child = fork();
  if (!child) {
    GError *mistake = NULL;
    _exit(!try_baseline(gate, &mistake) && dprintf(ends[1], "%s", mistake->message));
  }
  close(ends[1]);
  char message[PIPE_BUF];
  const ssize_t size = read(ends[0], message, sizeof message);
  close(ends[0]);
  if (child > 0)
    waitpid(child, NULL, 0);
  return size <= 0 || FAILURE(error, "%.*s", (int)size, message);
}

// Whether the path names a descriptor that `memprof run` gives up to the command.
static bool is_commands_descriptor(const char *path) {
  return g_regex_match_simple("^(-|/dev/std(in|out)|/(dev|proc/self)/fd/(?!2$).*)$", path, 0, 0);
}

// Whether the report has a path that a file can be written to, or none.
static bool is_writable(const struct report *report, GError **error) {
  if (!report->path)
    return true;
  g_autofree char *folder = g_path_get_dirname(report->path);
  if (is_commands_descriptor(report->path) || g_file_test(report->path, G_FILE_TEST_IS_DIR))
    return FAILURE(error, "--format %s=%s: name a file", report->format->name, report->path);
  return !access(g_file_test(report->path, G_FILE_TEST_EXISTS) ? report->path : folder, W_OK) ||
         FAILURE(error, "%s: cannot write there: %s", report->path, g_strerror(errno));
}

bool gate_is_usable(const struct gate *gate, GError **error) {
  if (!gate->budgets->len)
    return (!gate->baseline && !gate->reports->len && !gate->allows_incomplete) ||
           FAILURE(error, "--baseline, --format and --allow-incomplete need a budget");
  FOR_EACH_IN(gate->reports, report, report) {
    if (!is_writable(report, error))
      return false;
  }
  if (!gate->baseline) {
    FOR_EACH_IN(gate->budgets, budget, budget) {
      if (!can_be_baseline(gate, NULL, budget, error))
        return false;
    }
    return true;
  }
  g_autofree char *place = realpath(gate->baseline, NULL);
  if (!g_strcmp0(place, gate->folder))
    return FAILURE(error, "%s: the run would add to its own baseline; choose a folder with -o",
                   gate->baseline);
  if (is_commands_descriptor(gate->baseline) ||
      (place && !g_file_test(place, G_FILE_TEST_IS_REGULAR | G_FILE_TEST_IS_DIR)))
    return FAILURE(error, "%s: the baseline is read twice, so give a file or a folder",
                   gate->baseline);
  return try_baseline_apart(gate, error);
}

// The exit status for the outcomes. `path` names the profile in a message.
static int status_of(const struct gate *gate, const GArray *outcomes, const struct profile *profile,
                     const char *path, GError **error) {
  enum verdict worst = VERDICT_WITHIN;
  FOR_EACH_IN(outcomes, outcome, outcome) { worst = MAX(worst, outcome->verdict); }
  if (worst == VERDICT_OVER)
    return EXIT_OVER_BUDGET;
  // Even --allow-incomplete passes no figure that is missing for a whole process.
  FOR_EACH_IN(gate->budgets, budget, budget) {
    if (is_lower_bound(profile, budget->metric))
      return FAILURE_WITH(EXIT_BAD_INPUT, error,
                          "%s: '%s' is only a lower bound; --process chooses the scanned processes",
                          path, metrics[budget->metric].name);
  }
  if (worst == VERDICT_IN_DOUBT && !gate->allows_incomplete)
    return FAILURE_WITH(EXIT_BAD_INPUT, error,
                        "%s: too incomplete to pass; --allow-incomplete judges it as it is", path);
  return EXIT_SUCCESS;
}

// The profiles, as loaded for one group of budgets.
struct loaded {
  struct view_options options;
  const struct analysis *analyses[SIDES];
};

// Loads the profiles for each group that has a budget.
static bool load(const struct gate *gate, char **paths, struct loaded loaded[BUDGET_GROUPS],
                 GError **error) {
  if (gate->folder && !*paths)
    return FAILURE(error, "the command left no profile, so no budget can be judged");
  for (enum budget_group group = 0; group < BUDGET_GROUPS; group++) {
    if (options_for(gate, group, &loaded[group].options) &&
        !load_analyses(compares(gate, group) ? gate->baseline : NULL, paths, &loaded[group].options,
                       METRIC_COUNT, loaded[group].analyses, error))
      return false;
  }
  return true;
}

// Adds the notes that are not there yet.
static void add_notes(GPtrArray *notes, const struct analysis *const analyses[SIDES]) {
  g_autoptr(GPtrArray) added = notes_of_both(analyses);
  for (size_t index = 0; index < added->len; index++)
    if (!g_ptr_array_find_with_equal_func(notes, added->pdata[index], g_str_equal, NULL))
      g_ptr_array_add(notes, g_strdup(added->pdata[index]));
}

// Fills in the result's outcomes and notes, and returns the exit status.
static int judge(const struct gate *gate, const struct loaded loaded[BUDGET_GROUPS],
                 const char *path, struct gate_result *result, GError **error) {
  FOR_EACH_IN(gate->budgets, budget, budget) {
    const struct analysis *const *analyses = loaded[group_of(budget)].analyses;
    if (!can_judge_both(gate, analyses, budget, path, error) ||
        (budget->scope && !judge_scopes(result->outcomes, analyses, gate->budgets, budget,
                                        gate->allows_incomplete, error))) {
      g_array_set_size(result->outcomes, 0);
      return EXIT_BAD_INPUT;
    }
    if (!budget->scope)
      judge_budget(result->outcomes, analyses, budget, gate->allows_incomplete);
  }
  const struct profile *profile = NULL; // Either load tells which processes were scanned.
  for (enum budget_group group = 0; group < BUDGET_GROUPS; group++) {
    if (!loaded[group].analyses[AFTER])
      continue;
    add_notes(result->notes, loaded[group].analyses);
    profile = loaded[group].analyses[AFTER]->profile;
  }
  return status_of(gate, result->outcomes, profile, path, error);
}

struct printing {
  const struct gate_format *format;
  const struct gate_result *result;
};

// A file_producer, for a `struct printing`.
static bool produce_report(FILE *stream, const void *context, GError **error) {
  const struct printing *printing = context;
  printing->format->print(stream, printing->result);
  return (void)error, true;
}

// Writes one report. Without a file, `memprof check` prints it. `memprof run` prints only what is
// meant for a log, on stderr. It starts a new line, since the command may not have ended its last.
static bool write_report(const struct gate *gate, struct report report,
                         const struct gate_result *result, GError **error) {
  const struct printing printing = {report.format, result};
  if (report.path || !gate->folder)
    return write_output_file(report.path ?: "-", produce_report, &printing, error);
  if (report.format->print == print_gate_text || report.format->print == print_gate_github) {
    fputc('\n', stderr);
    return produce_report(stderr, &printing, error);
  }
  g_autofree char *path =
      g_strdup_printf("%s/memprof-gate.%s", gate->folder, report.format->extension);
  return write_output_file(path, produce_report, &printing, error) &&
         (tell("wrote %s", path), true);
}

// Writes the text, unless a report takes its place, and then every report. Returns the first error.
static GError *write_reports(const struct gate *gate, const struct gate_result *result) {
  GError *error = NULL;
  bool wants_text = !gate->is_quiet || result->status;
  FOR_EACH_IN(gate->reports, report, report) {
    wants_text &= report->path || (gate->folder && report->format->print != print_gate_text);
  }
  if (wants_text)
    write_report(gate, (struct report){formats, NULL}, result, &error);
  FOR_EACH_IN(gate->reports, report, report) {
    write_report(gate, *report, result, error ? NULL : &error);
  }
  return error;
}

int gate_run(const struct gate *gate, char **paths, const char *command_failure, GError **error) {
  g_autoptr(GArray) outcomes = outcomes_new();
  g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
  struct gate_result result = {
      EXIT_BAD_INPUT, outcomes, notes, .allows_incomplete = gate->allows_incomplete,
      .command_failure = command_failure ? printable_interned(command_failure) : NULL};
  struct loaded loaded[BUDGET_GROUPS] = {{.analyses = {NULL}}, {.analyses = {NULL}}};
  GError *problem = NULL;
  if (load(gate, paths, loaded, &problem))
    result.status = judge(gate, loaded, gate->folder ?: paths[0], &result, &problem);
  result.problem = problem ? printable_interned(problem->message) : NULL;
  GError *unwritten = write_reports(gate, &result);
  for (enum budget_group group = 0; group < BUDGET_GROUPS; group++)
    free_analyses(loaded[group].analyses);
  if (problem && unwritten)
    tell("%s", unwritten->message), g_clear_error(&unwritten);
  if (!problem && !unwritten)
    return result.status;
  g_propagate_error(error, problem ?: unwritten);
  return EXIT_BAD_INPUT;
}
