// The commands that the short report proposes, in a form that a shell accepts when pasted.
#pragma once

#include "analysis/highlights.h"
#include "views/terminal.h"

// Prints the command for the next step, and that for the full report. `arguments` are those of
// `memprof report` that give this analysis, ending in NULL. Prints nothing if one is a pipe.
void print_next_commands(const struct terminal *terminal, const struct analysis *analysis,
                         const struct highlights *highlights, char *const *arguments);
