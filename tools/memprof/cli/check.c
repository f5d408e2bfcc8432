#include "cli/gate.h"

static int run(const struct command *self, char **arguments, GError **error) {
  g_auto(gate_request) gate = gate_new();
  const GOptionEntry *tables[] = {gate_flags, VIEW_FLAGS(&gate.view, ANALYSIS_FLAGS), NULL};
  char **paths = parse_options_into(&gate, self, arguments, tables, error);
  if (paths && !gate.budgets->len)
    return FAILURE_WITH(EXIT_BAD_INPUT, error, "no budget was given; see `memprof check --help`");
  return paths ? gate_run(&gate, paths, NULL, error) : EXIT_BAD_INPUT;
}

const struct command check_command = {
    .name = "check",
    .summary = "Hold a profile against budgets, as a gate for CI",
    .example = "memprof check memprof.profraw.* --peak 64MiB --lost 0 --allocations parse=25k",
    .operands = "PROFILE...",
    .details = GATE_HELP
    "The exit status is 0 within budget, 1 over it, and 2 for a usage or input error or a\n"
    "profile that is too incomplete to pass.",
    .run = run};
