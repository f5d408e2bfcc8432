// Tells in advance whether a preloaded library can get into a program.
#pragma once

#include "support/failure.h"

// As a shell reports them.
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

// Returns 0 if it can, or else one of the statuses above with the reason.
int program_check(const char *name, GError **error);
