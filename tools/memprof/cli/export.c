#include "cli/view_flags.h"
#include "export/formats.h"
#include "profile/contents.h"
#include "support/compression.h"
#include "views/notes.h"

#include <stdlib.h>

#define DESCRIBE(name) {#name, write_##name},
static const struct format {
  const char *name;
  file_producer *write;
} formats[] = {EXPORT_FORMATS(DESCRIBE)};

#define LIST(name) " " #name

static const struct format *format_named(const char *name, GError **error) {
  for (size_t index = 0; name && index < G_N_ELEMENTS(formats); index++)
    if (!g_ascii_strcasecmp(name, formats[index].name))
      return &formats[index];
  return FAILURE_WITH(NULL, error, "choose a --format from" EXPORT_FORMATS(LIST));
}

static void print_export_notes(const struct format *format, const struct export_job *job) {
  const struct analysis *analysis = job->analyses[AFTER];
  g_autoptr(GPtrArray) notes = notes_on_options(analysis);
  const enum metric metric = job_metric(job, usual_metric(analysis->profile));
  if (format->write == write_folded && !analysis->totals.values[metric])
    ADD_TEXT(notes, "The file is empty, since the total of %s is 0.", metrics[metric].name);
  for (size_t index = 0; index < notes->len; index++)
    tell("note: %s", (const char *)notes->pdata[index]);
}

// The arguments without the flags that say only what to write, and where.
static char **inputs_among(char *const *arguments) {
  static const char *const own[] = {"--format", "-o",      "--output", "--baseline",
                                    "--by",     "--group", NULL};
  g_autoptr(GStrvBuilder) inputs = g_strv_builder_new();
  for (; *arguments; arguments++) {
    g_autofree char *flag = g_strndup(*arguments, strcspn(*arguments, "="));
    if (!g_strv_contains(own, flag))
      g_strv_builder_add(inputs, *arguments);
    else if (!strchr(*arguments, '=') && arguments[1])
      arguments++;
  }
  return g_strv_builder_end(inputs);
}

static int run(const struct command *self, char **arguments, GError **error) {
  g_autofree char *output = NULL, *name = NULL, *baseline = NULL;
  const GOptionEntry own[] = {
      {"format", 0, 0, G_OPTION_ARG_STRING, &name, "One of" EXPORT_FORMATS(LIST), "FORMAT"},
      {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
       "The file to write; - is standard output, and .gz compresses", "FILE"},
      {"baseline", 0, 0, G_OPTION_ARG_FILENAME, &baseline,
       "With html, show the changes from this profile", "PROFILE"},
      G_OPTION_ENTRY_NULL};
  struct view_request view = DEFAULT_VIEW_REQUEST;
  const GOptionEntry *tables[] = {
      own, VIEW_FLAGS(&view, FLAGS_BY, FLAGS_EXPORT_GROUP, FLAGS_FILTERS, ANALYSIS_FLAGS), NULL};
  char **paths = parse_options_into(&view, self, arguments, tables, error);
  const struct format *format = paths ? format_named(name, error) : NULL;
  if (!format)
    return EXIT_BAD_INPUT;
  if (!output)
    return FAILURE_WITH(EXIT_BAD_INPUT, error, "name the file to write with -o");
  g_autoptr(elf_file) program = elf_file_open(output);
  if (program || begins_like_profile(output))
    return FAILURE_WITH(EXIT_BAD_INPUT, error, "%s: writing there would destroy a %s", output,
                        program ? "program" : "profile");
  if (baseline && format->write != write_html)
    return FAILURE_WITH(EXIT_BAD_INPUT, error, "only --format html takes --baseline");

  g_auto(GStrv) inputs = inputs_among(arguments + 1);
  struct export_job job = {.metric = view.metric, .baseline = baseline, .inputs = inputs};
  if (!metric_adds_up(job.metric) && format->write != write_html)
    return FAILURE_WITH(EXIT_BAD_INPUT, error,
                        "what stacks retain overlaps, and a viewer would add it up; use `memprof "
                        "report --by retained --json`");
  if (view.options.grouping == BY_TYPE || view.options.grouping == BY_SIZE)
    view.options.label_frames = view.options.grouping, view.options.grouping = BY_SITE;
  if (view.options.grouping == BY_SCOPE)
    view.options.has_scope_frames = true, view.options.grouping = BY_SITE;
  if (view.options.grouping != BY_SITE && view.options.grouping != BY_PROCESS)
    return FAILURE_WITH(
        EXIT_BAD_INPUT, error,
        "an export has whole stacks, so it takes only --group process, scope, type or size");
  if (view.options.grouping == BY_PROCESS && format->write == write_massif)
    return FAILURE_WITH(EXIT_BAD_INPUT, error,
                        "massif shows one heap, so it takes no --group; choose with --process");
  struct view_options options =
      view_options_for(&view, format->write == write_html ? FOR_HTML : FOR_PROGRAMS);
  if (format->write == write_html && !baseline)
    options.pool_limit = HTML_POOL_LIMIT, options.growth = GROWTH_IF_KNOWN;
  if (!load_analyses(baseline, paths, &options, view.metric, job.analyses, error))
    return EXIT_BAD_INPUT;
  // The HTML report can show the RSS of an unknown heap. The other formats would be empty.
  const struct profile *profile = job.analyses[AFTER]->profile;
  bool written = (format->write == write_html ||
                  require_metric(profile, job_metric(&job, usual_metric(profile)), error)) &&
                 (format->write == write_pprof ? write_output_file : write_as_named)(
                     output, format->write, &job, error);
  if (written)
    print_export_notes(format, &job);
  free_analyses(job.analyses);
  return written ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}

const struct command export_command = {
    .name = "export",
    .summary = "Write an HTML report, or a file for another viewer",
    .example = "memprof export memprof.profraw.1234 --format html -o heap.html",
    .operands = "PROFILE... --format FORMAT -o FILE",
    .details = "--by chooses the figure that the viewer shows first; folded has only that "
               "one.\n" PATTERN_HELP,
    .run = run};
