#include "launch/compiler.h"

#include "arch/arch.h"

#include <stdlib.h>
#include <string.h>

enum { OLDEST_CLANG = 14 };

// Returns all that the compiler prints when given `extra`, or NULL if it cannot be started.
static char *ask(char **command, const char **extra, GError **error) {
  g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
  g_strv_builder_addv(builder, (const char **)command);
  g_strv_builder_addv(builder, extra);
  g_auto(GStrv) arguments = g_strv_builder_end(builder);
  g_autofree char *output = NULL, *diagnostics = NULL;
  g_autoptr(GError) failure = NULL;
  if (g_spawn_sync(NULL, arguments, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &output, &diagnostics,
                   NULL, &failure))
    return g_strconcat(output, diagnostics, NULL);
  if (failure->code == G_SPAWN_ERROR_NOENT)
    return FAILURE_WITH(
        NULL, error,
        "%s: compiler not found; install clang, or name yours, as in `memprof flags "
        "clang-22`",
        command[0]);
  return FAILURE_WITH(NULL, error, "%s: %s", command[0], failure->message);
}

static bool find_processor(const char *plan, struct compiler *compiler) {
#define LISTED(name, has_tags) " " name
#define TRY(name, has_tags)                                                                        \
  if (strstr(plan, "Target: " name "-"))                                                           \
    return compiler->processor = (name), compiler->has_tagged_pointers = (has_tags), true;
  MP_PROCESSORS(TRY)
  return false;
}

bool compiler_inspect(char **command, struct compiler *compiler, GError **error) {
  static const char version_mark[] = "clang version ";
  // The driver's plan for linking one input.
  g_autofree char *plan = ask(command, (const char *[]){"-###", "-lc", NULL}, error);
  if (!plan)
    return false;
  const char *version = strstr(plan, version_mark);
  if (!version)
    return FAILURE(error,
                   "%s: not clang, and only clang has -fmemory-profile; `memprof run` profiles "
                   "programs from any compiler",
                   command[0]);
  compiler->command = command;
  compiler->version = (int)strtol(version + strlen(version_mark), NULL, 10);
  if (compiler->version < OLDEST_CLANG)
    return FAILURE(error, "%s: too old; memprof needs clang %d or later", command[0], OLDEST_CLANG);
  if (!find_processor(plan, compiler))
    return FAILURE(error, "%s: builds for none of this runtime's processors:" MP_PROCESSORS(LISTED),
                   command[0]);
  compiler->adds_build_id = strstr(plan, "\"--build-id");

  g_autofree char *answer = ask(command, (const char *[]){"-print-resource-dir", NULL}, error);
  if (!answer)
    return false;
  answer[strcspn(answer, "\n")] = '\0';
  if (!g_file_test(answer, G_FILE_TEST_IS_DIR))
    return FAILURE(error, "%s: its resource folder '%s' does not exist", command[0], answer);
  compiler->resource_folder = g_canonicalize_filename(answer, NULL);
  return true;
}

// The driver falls back on the search path, where the program may be of any version.
char *compiler_companion(const struct compiler *compiler, const char *name) {
  g_autofree char *question = g_strconcat("-print-prog-name=", name, NULL),
                  *mark = g_strdup_printf("(version|LLD) %d\\.", compiler->version),
                  *path = ask(compiler->command, (const char *[]){question, NULL}, NULL);
  if (!path)
    return NULL;
  path[strcspn(path, "\n")] = '\0';
  g_autofree char *version =
      g_path_is_absolute(path)
          ? ask((char *[]){path, NULL}, (const char *[]){"--version", NULL}, NULL)
          : NULL;
  return version && g_regex_match_simple(mark, version, 0, 0) ? g_steal_pointer(&path) : NULL;
}
