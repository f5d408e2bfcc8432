#include "cli/command.h"
#include "launch/overlay.h"

#include <stdio.h>
#include <stdlib.h>

static int run(const struct command *self, char **arguments, GError **error) {
  char **words = parse_options(self, arguments, (const GOptionEntry *[]){NULL}, error);
  if (!words)
    return EXIT_BAD_INPUT;
  char *usual[] = {"clang", NULL};
  struct compiler compiler;
  g_autofree char *runtime = runtime_folder("libclang_rt.memprof-x86_64.a", error);
  if (!runtime || !compiler_inspect(words[0] ? words : usual, &compiler, error))
    return EXIT_BAD_INPUT;
  g_autofree char *configuration = overlay_prepare(&compiler, runtime, error);
  g_free(compiler.resource_folder);
  if (!configuration)
    return EXIT_BAD_INPUT;
  printf("--config %s\n", configuration);
  return EXIT_SUCCESS;
}

const struct command flags_command = {
    .name = "flags",
    .summary = "Print the flags with which clang builds a program for profiling",
    .example = "clang++-22 $(memprof flags clang++-22) -O2 app.cc -o app",
    .operands = "[COMPILER]",
    .takes_command = true,
    .details =
        "Give the same flags when compiling and when linking. They belong to one version of\n"
        "clang; COMPILER is `clang` by default.",
    .run = run};
