// The gate that `memprof check` and `memprof run` share: its flags, the judging of profiles against
// its budgets, and where its reports go.
#pragma once

#include "analysis/compare/budget.h"
#include "cli/view_flags.h"

// What one command line says about the gate. Pass it to parse_options_into() as the request.
struct gate {
  struct view_request view; // First, since its flags' callbacks get the same pointer.
  GArray *budgets;
  GArray *reports; // One for each --format.
  char *baseline;
  bool allows_incomplete;
  // Set by `memprof run`, whose standard output is the command's. The text then goes to stderr, and
  // a report for programs into this folder unless it names a file.
  const char *folder;
  bool is_quiet; // Whether to print no text if the gate passes.
};
typedef struct gate gate_request;

struct gate gate_new(void);
void gate_clear(struct gate *gate);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(gate_request, gate_clear)

extern const GOptionEntry gate_flags[];

// Finds the mistakes that need no profile: in the flags, the baseline and the reports' paths.
// `memprof run` calls it before it starts the command, and before it has a second thread.
bool gate_is_usable(const struct gate *gate, GError **error);

// Judges the profiles at `paths`, writes the reports, and returns the exit status. Sets `*error` if
// that is EXIT_BAD_INPUT. `command_failure` goes into the reports, and may be NULL.
int gate_run(const struct gate *gate, char **paths, const char *command_failure, GError **error);

#define GATE_HELP                                                                                  \
  "A LIMIT is an amount, or growth over the baseline such as +10% or +1MiB. PART is a\n"           \
  "function, with all that it calls, type:PATTERN, or scope:PATTERN for each scope that\n"         \
  "matches. A file "                                                                               \
  "has one budget a line, for any metric or for resident:\n"                                       \
  "  peak <= 64 MiB\n"                                                                             \
  "  allocations in Parser::* <= +5%   # a comment\n"                                              \
  "  peak in scope * <= 1 MiB\n"
