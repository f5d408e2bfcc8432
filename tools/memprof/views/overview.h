// The short report, which is the default: the verdict, the evidence for it, the notes that change
// its reading, and the next command.
//
// Invariant: no line is wider than the terminal or than 120 columns. Only the verdict and the
//            commands are printed whatever their length; all else must fit in 45 lines with them.
#pragma once

#include "views/terminal.h"

// `arguments` are as for print_next_commands().
void print_overview(const struct terminal *terminal, const struct analysis *analysis,
                    char *const *arguments);
