#include "cli/command.h"

#include "support/text.h"

#include <stdio.h>
#include <stdlib.h>

static void print_help(const struct command *command, const GOptionEntry *const *tables) {
  printf("Example:\n  %s\n\nUsage: memprof %s [OPTIONS] %s\n%s.\n\nOptions:\n", command->example,
         command->name, command->operands, command->summary);
  for (; *tables; tables++) {
    for (const GOptionEntry *entry = *tables; entry->long_name; entry++) {
      if (entry->flags & G_OPTION_FLAG_HIDDEN)
        continue;
      g_autofree char *spelling =
          g_strdup_printf("--%s %s", entry->long_name, entry->arg_description ?: "");
      if (entry->short_name)
        printf("  -%c, %-26s %s\n", entry->short_name, spelling, entry->description);
      else
        printf("      %-26s %s\n", spelling, entry->description);
    }
  }
  printf("  -h, %-26s Show this help\n", "--help");
  if (command->details)
    printf("\n%s\n", command->details);
}

char **parse_options_into(void *request, const struct command *command, char **arguments,
                          const GOptionEntry *const *tables, GError **error) {
  static char **operands;
  gboolean help = FALSE;
  const GOptionEntry common[] = {
      {"help", 'h', 0, G_OPTION_ARG_NONE, &help, NULL, NULL},
      {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &operands, NULL, NULL},
      G_OPTION_ENTRY_NULL};
  g_autoptr(GOptionContext) context = g_option_context_new(NULL);
  g_option_context_set_help_enabled(context, FALSE);
  g_option_context_set_strict_posix(context, command->takes_command);
  g_option_context_set_main_group(context, g_option_group_new(NULL, NULL, NULL, request, NULL));
  g_option_context_add_main_entries(context, common, NULL);
  for (const GOptionEntry *const *table = tables; *table; table++)
    g_option_context_add_main_entries(context, *table, NULL);

  g_auto(GStrv) copy = g_strdupv(arguments);
  g_clear_pointer(&operands, g_strfreev);
  g_autoptr(GError) mistake = NULL;
  if (!g_option_context_parse_strv(context, &copy, &mistake))
    return FAILURE_WITH(NULL, error, "%s; see `memprof %s --help`", mistake->message,
                        command->name);
  if (help) {
    print_help(command, tables);
    exit(EXIT_SUCCESS);
  }
  return operands = operands ?: g_new0(char *, 1);
}

void tell(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *message = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_autofree char *shown = printable(message);
  fprintf(stderr, "memprof: %s\n", shown);
}

char *runtime_folder(const char *processor, const char *file, GError **error) {
  g_autofree char *self = g_file_read_link("/proc/self/exe", error);
  if (!self)
    return NULL;
  const bool is_own = g_str_equal(processor, MP_PROCESSOR);
  g_autofree char *place = g_build_filename("../../lib/memprof", is_own ? NULL : processor, NULL),
                  *folder = g_canonicalize_filename(place, self),
                  *path = g_build_filename(folder, file, NULL);
  if (!g_file_test(path, G_FILE_TEST_EXISTS))
    return FAILURE_WITH(NULL, error, "%s: missing; %s", path,
                        is_own ? "this copy of memprof is incomplete"
                               : "build the runtimes for that processor with -DMEMPROF_TOOL=OFF, "
                                 "and install them in the same prefix");
  return g_steal_pointer(&folder);
}
