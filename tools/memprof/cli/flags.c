#include "cli/view_flags.h"
#include "hints/configuration.h"
#include "launch/overlay.h"
#include "profile/contents.h"

#include <stdio.h>
#include <stdlib.h>

struct flags_request {
  struct view_request view;
  gboolean uses, instruments, splits, trusts_samples;
};

// Whether a word after --use is a profile and not the compiler. The first word always is.
static bool is_profile_operand(const char *word, bool is_first) {
  g_autofree char *program = g_find_program_in_path(word);
  return is_first || begins_like_profile(word) ||
         (!program && (g_file_test(word, G_FILE_TEST_EXISTS) || strstr(word, "profraw")));
}

// Options and profiles may alternate. Returns the compiler's words.
static char **parse(const struct command *self, char **arguments, struct flags_request *request,
                    GPtrArray *profiles, GError **error) {
  const GOptionEntry own[] = {
      {"reads-and-writes", 0, 0, G_OPTION_ARG_NONE, &request->splits,
       "Count reads and writes apart, which is slower", NULL},
      {"use", 0, 0, G_OPTION_ARG_NONE, &request->uses,
       "Build with the hints of the profiles that follow", NULL},
      {"instrument", 0, 0, G_OPTION_ARG_NONE, &request->instruments,
       "With --use: build for profiling too", NULL},
      {"trust-samples", 0, 0, G_OPTION_ARG_NONE, &request->trusts_samples,
       "With --use: let stacks that --idle never sampled share cold hints", NULL},
      {"binary", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &request->view.options.places.binaries,
       "With --use: the program or library as it was profiled", "FILE"},
      G_OPTION_ENTRY_NULL};
  const GOptionEntry *tables[] = {own, VIEW_FLAGS(&request->view, FLAGS_COLD, FLAGS_PROCESS), NULL};
  char **words = parse_options_into(&request->view, self, arguments, tables, error);
  while (words && request->uses && *words && is_profile_operand(*words, !profiles->len)) {
    g_ptr_array_add(profiles, g_strdup(*words));
    words = parse_options_into(&request->view, self, words, tables, error);
  }
  g_ptr_array_add(profiles, NULL);
  return words;
}

static int run(const struct command *self, char **arguments, GError **error) {
  g_autoptr(GPtrArray) profiles = g_ptr_array_new_with_free_func(g_free);
  struct flags_request request = {.view = DEFAULT_VIEW_REQUEST};
  const struct view_options *options = &request.view.options;
  const struct cold_rule usual_rule = options->cold_rule;
  char **words = parse(self, arguments, &request, profiles, error), *usual[] = {"clang", NULL};
  if (!words)
    return EXIT_BAD_INPUT;
  if (!request.uses && (request.trusts_samples || options->places.binaries || options->processes ||
                        options->cold_rule.density != usual_rule.density ||
                        options->cold_rule.lifetime != usual_rule.lifetime))
    return FAILURE_WITH(
        EXIT_BAD_INPUT, error,
        "--trust-samples, --binary, --process and the thresholds need --use PROFILE");
  for (char **word = words; *word; word++)
    if (g_regex_match_simple(
            "^--(use|cold-\\w+|instrument|trust-samples|binary|reads-and-writes)(=|$)", *word, 0,
            0))
      return FAILURE_WITH(EXIT_BAD_INPUT, error, "%s must come before the compiler", *word);
  const bool instruments = request.instruments || request.splits || !request.uses;
  struct compiler compiler;
  if (!compiler_inspect(words[0] ? words : usual, &compiler, error))
    return EXIT_BAD_INPUT;
  g_autofree char *archive = g_strdup_printf("libclang_rt.memprof-%s.a", compiler.processor),
                  *runtime = runtime_folder(compiler.processor,
                                            instruments ? archive : "libmemprof-hints.a", error);
  if (!runtime)
    return g_free(compiler.resource_folder), EXIT_BAD_INPUT;
  g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
  g_autofree char *library =
                      instruments ? NULL : g_build_filename(runtime, "libmemprof-hints.a", NULL),
                  *hinting = request.uses
                                 ? prepare_hinted_build(
                                       &(struct hinted_build){&compiler, options, library, warnings,
                                                              request.trusts_samples},
                                       (char **)profiles->pdata, error)
                                 : NULL,
                  *profiling = instruments && !*error
                                   ? overlay_prepare(&compiler, runtime, request.splits, error)
                                   : NULL;
  g_free(compiler.resource_folder);
  for (size_t index = 0; index < warnings->len; index++)
    tell("%s", (const char *)warnings->pdata[index]);
  if (*error)
    return EXIT_BAD_INPUT;
  printf("--config %s%s%s\n", profiling ?: hinting, profiling && hinting ? " --config " : "",
         profiling && hinting ? hinting : "");
  return EXIT_SUCCESS;
}

const struct command flags_command = {
    .name = "flags",
    .summary = "Print the flags with which clang builds a program for profiling, or with hints",
    .example = "clang++-22 $(memprof flags clang++-22) -O2 app.cc -o app",
    .operands = "[--use PROFILE...] [COMPILER]",
    .takes_command = true,
    .details =
        "Give the same flags when compiling and when linking. They belong to one version of\n"
        "clang; COMPILER is `clang` by default. With --use, cold blocks get pages of their own.\n"
        "The flags have -gmlt. For types, fields and `report --layout`, add -g after them.",
    .run = run};
