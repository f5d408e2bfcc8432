#include "attach/inspection.h"
#include "cli/attaching.h"
#include "cli/view_flags.h"
#include "inspect/unrecorded.h"
#include "support/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Makes the output folder.
static bool make_folder(const char *folder, GError **error) {
  return (!g_mkdir_with_parents(folder, 0777) && !access(folder, W_OK)) ||
         FAILURE(error, "%s: cannot write profiles there: %s; choose a folder with -o", folder,
                 g_strerror(errno));
}

// Writes the profile of a process that is not recorded. If the process cannot be copied, it sets
// the error, and still succeeds if it can write a profile with the parts of the RSS.
static bool inspect_unrecorded(struct inspected_process *process, struct heap_inspection *heap,
                               char **path, GError **error) {
  const bool is_copied = heap_inspection_copy(heap, &process->live, 0, error);
  return (is_copied || heap_inspection_skip_heap(heap, &process->live)) &&
         heap_inspection_write(heap, *path = inspection_path(heap->id, heap->folder),
                               is_copied ? error : NULL);
}

// Fails for a process that `memprof attach --idle` is watching, since its whole heap would be read.
// Under `memprof run --idle`, an inspection reads only the recording.
static bool spares_idle_memory(const struct inspected_process *process, GError **error) {
  const struct process_image *image = &process->live.image;
  struct mp_scan_facts facts;
  uintptr_t header;
  struct mp_idle_list idle;
  const bool is_watched =
      process->attached_facts && image_read(image, process->attached_facts, &facts, sizeof facts) &&
      image_read(image, facts.ledger_view + offsetof(struct mp_ledger_view, header), &header,
                 sizeof header) &&
      image_read(image, header + offsetof(struct mp_ledger_header, idle), &idle, sizeof idle) &&
      idle.flush_area;
  return !is_watched || FAILURE(error, "an inspection would make its idle memory look used; end "
                                       "`memprof attach --idle` first");
}

// Writes the profile of a process, recorded or not, and returns its path. There may be both a path
// and an error, as for inspect_unrecorded().
static char *inspect_process(pid_t id, struct heap_inspection *heap, GError **error) {
  g_autofree struct inspected_process *process = g_new0(struct inspected_process, 1);
  g_autofree char *path = NULL;
  const bool is_done =
      inspection_open(process, id, error) && spares_idle_memory(process, error) &&
      make_folder(heap->folder, error) &&
      (process->facts ? inspection_write_recorded(process, heap->folder,
                                                  path = inspection_path(id, heap->folder), error)
                      : inspect_unrecorded(process, heap, &path, error));
  heap_inspection_close(heap);
  inspection_close(process);
  g_prefix_error(error, "pid %d: ", id);
  return is_done ? g_steal_pointer(&path) : NULL;
}

// Writes the profile of a core, and returns its path.
static char *inspect_core(const char *core, struct heap_inspection *heap, GError **error) {
  g_autofree char *path = NULL;
  const bool is_done =
      heap_inspection_open_core(heap, core, error) && make_folder(heap->folder, error) &&
      heap_inspection_write(heap, path = inspection_path(heap->id, heap->folder), error);
  for (size_t index = 0; is_done && index < heap->core.modules->len; index++) {
    const char *problem = g_array_index(heap->core.modules, struct core_module, index).problem;
    if (problem)
      tell("%s", printable_interned(problem));
  }
  heap_inspection_close(heap);
  return is_done ? g_steal_pointer(&path) : NULL;
}

// An operand of digits alone is a process id, and any other names a core.
static char *inspect(char **operands, struct heap_inspection *heap, GError **error) {
  pid_t id;
  if (!operands[0] || operands[1])
    return FAILURE_WITH(NULL, error, "give one process id or core file; `pgrep -a NAME` lists ids");
  if (operands[0][strspn(operands[0], "0123456789")])
    return inspect_core(operands[0], heap, error);
  return parse_process_id(operands, &id, error) ? inspect_process(id, heap, error) : NULL;
}

// Appends the flag once for each of `values`, which may be NULL.
static void add_flags(GPtrArray *arguments, const char *flag, char **values) {
  for (; values && *values; values++) {
    g_ptr_array_add(arguments, (char *)flag);
    g_ptr_array_add(arguments, *values);
  }
}

// Prints the report on the new profile.
static bool report(char *path, const struct view_request *view, GError **error) {
  const struct view_options options =
      view_options_for(view, view->wants_json ? FOR_PROGRAMS : FOR_PEOPLE);
  const struct analysis *analyses[SIDES];
  if (!load_analyses(NULL, (char *[]){path, NULL}, &options, view->metric, analyses, error))
    return false;
  const struct terminal terminal = terminal_on(stdout);
  g_autoptr(GPtrArray) arguments = g_ptr_array_new();
  g_ptr_array_add(arguments, path);
  add_flags(arguments, "--type", options.types);
  add_flags(arguments, "--scope", options.scopes);
  add_flags(arguments, "--binary", options.places.binaries);
  add_flags(arguments, "--search", options.places.folders);
  g_ptr_array_add(arguments, NULL);
  struct report_request ranking = requested_ranking(view);
  ranking.arguments = (char **)arguments->pdata;
  if (view->wants_json)
    print_report_json(stdout, analyses[AFTER], ranking);
  else
    print_report(&terminal, analyses[AFTER], ranking);
  free_analyses(analyses);
  fflush(stdout);
  if (!view->wants_json && (ranking.is_full || ranking.metric != METRIC_COUNT))
    tell("wrote %s", printable_interned(path));
  return true;
}

static int run(const struct command *self, char **arguments, GError **error) {
  g_autofree char *folder = NULL;
  gboolean is_quiet = FALSE, restarts_timeouts = FALSE;
  const GOptionEntry own[] = {
      {"output", 'o', 0, G_OPTION_ARG_FILENAME, &folder, "Write the profile into this folder (.)",
       "FOLDER"},
      {"quiet", 'q', 0, G_OPTION_ARG_NONE, &is_quiet, "Print no report", NULL},
      {"restart-timeouts", 0, 0, G_OPTION_ARG_NONE, &restarts_timeouts,
       "Also stop threads in long waits, whose timeouts then begin again, to confirm leaks", NULL},
      G_OPTION_ENTRY_NULL};
  struct view_request view = DEFAULT_VIEW_REQUEST;
  const GOptionEntry *tables[] = {own,
                                  VIEW_FLAGS(&view, FLAGS_BY, FLAGS_TOP, FLAGS_GROUP, FLAGS_FULL,
                                             FLAGS_JSON, FLAGS_TYPE, FLAGS_SCOPE,
                                             FLAGS_SUPPRESSIONS, FLAGS_PLACES),
                                  NULL};
  char **operands = parse_options_into(&view, self, arguments, tables, error);
  g_autofree struct heap_inspection *heap = g_new0(struct heap_inspection, 1);
  heap->folder = folder ?: ".";
  heap->places = &view.options.places;
  heap->may_restart_timeouts = restarts_timeouts;
  g_autofree char *path = operands ? inspect(operands, heap, error) : NULL;
  const bool is_partial = *error;
  return path && (is_quiet || report(path, &view, is_partial ? NULL : error)) && !is_partial
             ? EXIT_SUCCESS
             : EXIT_BAD_INPUT;
}

const struct command inspect_command = {
    .name = "inspect",
    .summary = "Find what fills the heap of a running process or a core, and what is lost",
    .example = "memprof inspect 1234 -o profiles",
    .operands = "PID|CORE",
    .details =
        "The process needs no preparation. It is stopped briefly, and then runs on. Inspecting "
        "takes\nthe right to trace the process. Blocks that were not recorded are "
        "ranked by type or by\nsize. Each inspection gets a file of its own.",
    .run = run};
