// Checks in advance that a command can be started and profiled, so that the user gets advice if
// not. A program for another C library or processor passes, and runs unprofiled; see
// loader/loadable.h.
#pragma once

#include "support/failure.h"

// The exit statuses that a shell uses.
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

// Returns 0, or returns one of the statuses above and sets `error`.
int program_check(const char *name, GError **error);
