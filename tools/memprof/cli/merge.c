#include "cli/view_flags.h"
#include "profile/inputs.h"
#include "profile/writer.h"
#include "support/compression.h"
#include "symbolize/namer.h"

#include <stdlib.h>
#include <sys/stat.h>

// An earlier result among the inputs would count everything twice, and then be overwritten.
static bool lies_in_an_input_folder(const char *output, char **paths) {
  g_autofree char *folder = g_path_get_dirname(output);
  struct stat wanted, input;
  for (bool exists = !stat(output, &wanted) && !stat(folder, &wanted); exists && *paths; paths++)
    if (!stat(*paths, &input) && input.st_dev == wanted.st_dev && input.st_ino == wanted.st_ino)
      return true;
  return false;
}

static int run(const struct command *self, char **arguments, GError **error) {
  g_autofree char *output = NULL, *type = NULL, *scope = NULL;
  const GOptionEntry own[] = {
      {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
       "The file to write; compressed if it ends in .gz", "FILE"},
      {"type", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &type, NULL, NULL},
      {"scope", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &scope, NULL, NULL},
      G_OPTION_ENTRY_NULL};
  struct view_request view = DEFAULT_VIEW_REQUEST;
  const GOptionEntry *tables[] = {own, VIEW_FLAGS(&view, FLAGS_PROCESS, FLAGS_PLACES), NULL};
  char **paths = parse_options_into(&view, self, arguments, tables, error);
  if (!paths)
    return EXIT_BAD_INPUT;
  if (type || scope)
    return FAILURE_WITH(EXIT_BAD_INPUT, error,
                        "a merged profile keeps every %s, so that its totals stay true; give "
                        "--%s to report, diff, check or export when you read it",
                        type ? "type" : "scope", type ? "type" : "scope");
  if (!output)
    return FAILURE_WITH(EXIT_BAD_INPUT, error, "name the file to write with -o");
  if (lies_in_an_input_folder(output, paths))
    return FAILURE_WITH(EXIT_BAD_INPUT, error,
                        "%s: already in an input folder, so it would be counted "
                        "again; remove it or write elsewhere",
                        output);
  g_autoptr(owned_profile) profile =
      profile_load(paths,
                   (struct sum_options){true, .wanted_processes = view.options.processes,
                                        .keeps_scopes_apart = true},
                   error);
  g_autoptr(owned_locator) locator =
      profile ? locator_new(&view.options.places, profile, error) : NULL;
  if (!locator)
    return EXIT_BAD_INPUT;
  profile->run.process_id = 0; // That marks a merge, even of one process.
  for (size_t index = 0; index < profile->pools->len; index++)
    ((struct profile *)profile->pools->pdata[index])->run.process_id = 0;
  const struct named_profile named = {namer_new(&view.options.places, profile, NULL, NULL),
                                      profile_write,
                                      profile,
                                      -1,
                                      NULL,
                                      false};
  bool written = write_as_named(output, write_with_names, &named, error);
  if (written && !profile->has_extension)
    tell("an input is from LLVM's runtime, so %s has no peak, leaks or module paths", output);
  else if (written && profile->run.process_count > 1 && !is_unrecorded(profile))
    tell("merged %lu processes; the peak in %s is the sum of their own peaks",
         profile->run.process_count, output);
  if (written && is_unrecorded(profile))
    tell("an input is an inspection, so %s has only live, lost and retained bytes", output);
  if (written && profile->has_accesses && profile->run.flags & MEMPROF_RUN_LIVES_MISSING)
    tell("an input lacks the lifetimes and accesses of its live blocks, so %s is no guide for the "
         "compiler",
         output);
  return written ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}

const struct command merge_command = {
    .name = "merge",
    .summary = "Join profiles into one that llvm-profdata accepts",
    .example = "memprof merge out/ -o all.profraw",
    .operands = "PROFILE... -o FILE",
    .details =
        "Frames are matched by build id and offset, so runs and machines may differ. The merged\n"
        "peak is the sum of each process's own: what they would need if all peaked at once.",
    .run = run};
