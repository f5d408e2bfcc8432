// What the subcommands have in common: their description, option parsing and exit statuses.
#pragma once

#include "arch/arch.h"
#include "support/failure.h"

enum { EXIT_OVER_BUDGET = 1, EXIT_BAD_INPUT = 2 };

struct command {
  const char *name;
  const char *summary;
  const char *example;
  const char *operands;
  const char *details; // Printed after the options; may be NULL.
  bool takes_command;  // If true, the operands are a command line, and the first ends our options.
  // Sets `*error` and returns EXIT_BAD_INPUT on failure. `arguments` starts with the name.
  int (*run)(const struct command *self, char **arguments, GError **error);
};

#define COMMANDS(COMMAND)                                                                          \
  COMMAND(run)                                                                                     \
  COMMAND(attach)                                                                                  \
  COMMAND(inspect)                                                                                 \
  COMMAND(top)                                                                                     \
  COMMAND(flags) COMMAND(report) COMMAND(diff) COMMAND(check) COMMAND(merge) COMMAND(export)

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)

// Parses the options in `arguments` by `tables`, a list that ends in NULL, and passes `request` to
// their callbacks. Returns the operands, or NULL on a mistake. The caller must not free them; the
// next call does. With --help it prints the help and exits.
char **parse_options_into(void *request, const struct command *command, char **arguments,
                          const GOptionEntry *const *tables, GError **error);

// parse_options_into() for tables without callbacks.
static inline char **parse_options(const struct command *command, char **arguments,
                                   const GOptionEntry *const *tables, GError **error) {
  return parse_options_into(NULL, command, arguments, tables, error);
}

// Prints "memprof: " and the message on stderr.
G_GNUC_PRINTF(1, 2) void tell(const char *format, ...);

// Returns the folder of this installation's runtime libraries for `processor`, an architecture such
// as "x86_64". Fails unless `file` is in that folder. Free the result with g_free().
char *runtime_folder(const char *processor, const char *file, GError **error);
