#include "attach/inspection.h"
#include "cli/attaching.h"
#include "cli/view_flags.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

// Writes the profile of a process, and returns its path.
static char *inspect_process(pid_t id, const char *folder, GError **error) {
  g_autofree struct inspected_process *inspection = g_new0(struct inspected_process, 1);
  g_autofree char *path = NULL;
  bool is_done = inspection_open(inspection, id, error);
  if (is_done && !inspection->facts)
    is_done = FAILURE(error, "it is not being recorded; start it with `memprof run`");
  if (is_done && (g_mkdir_with_parents(folder, 0777) || access(folder, W_OK)))
    is_done = FAILURE(error, "%s: cannot write profiles there: %s; choose a folder with -o", folder,
                      g_strerror(errno));
  is_done = is_done && inspection_write_recorded(inspection, folder,
                                                 path = inspection_path(id, folder), error);
  inspection_close(inspection);
  g_prefix_error(error, "pid %d: ", id);
  return is_done ? g_steal_pointer(&path) : NULL;
}

// Prints the report on the new profile.
static bool report(char *path, const struct view_request *view, GError **error) {
  const struct view_options options =
      view_options_for(view, view->wants_json ? FOR_PROGRAMS : FOR_PEOPLE);
  const struct analysis *analyses[SIDES];
  if (!load_analyses(NULL, (char *[]){path, NULL}, &options, view->metric, analyses, error))
    return false;
  const struct terminal terminal = terminal_on(stdout);
  if (view->wants_json)
    print_report_json(stdout, analyses[AFTER], requested_ranking(view));
  else
    print_report(&terminal, analyses[AFTER], requested_ranking(view));
  free_analyses(analyses);
  fflush(stdout);
  g_autofree char *quoted = g_shell_quote(path);
  if (!view->wants_json)
    tell("for more, run: memprof report %s --by retained", quoted);
  return true;
}

static int run(const struct command *self, char **arguments, GError **error) {
  g_autofree char *folder = NULL;
  gboolean is_quiet = FALSE;
  const GOptionEntry own[] = {
      {"output", 'o', 0, G_OPTION_ARG_FILENAME, &folder, "Write the profile into this folder (.)",
       "FOLDER"},
      {"quiet", 'q', 0, G_OPTION_ARG_NONE, &is_quiet, "Print no report", NULL},
      G_OPTION_ENTRY_NULL};
  struct view_request view = DEFAULT_VIEW_REQUEST;
  const GOptionEntry *tables[] = {
      own, VIEW_FLAGS(&view, FLAGS_BY, FLAGS_TOP, FLAGS_GROUP, FLAGS_JSON, FLAGS_SUPPRESSIONS),
      NULL};
  char **operands = parse_options_into(&view, self, arguments, tables, error);
  pid_t id;
  g_autofree char *path = operands && parse_process_id(operands, &id, error)
                              ? inspect_process(id, folder ?: ".", error)
                              : NULL;
  return path && (is_quiet || report(path, &view, error)) ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}

const struct command inspect_command = {
    .name = "inspect",
    .summary = "Find what a running, recorded process has lost, and what holds the rest",
    .example = "memprof inspect 1234 -o profiles",
    .operands = "PID",
    .details = "It stops the process while it reads its memory, and then lets it run on. It takes "
               "the right to\ntrace the process. Each inspection gets a file of its own.",
    .run = run};
