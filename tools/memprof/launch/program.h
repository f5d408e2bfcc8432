// Tells in advance of a command that cannot start, or that its user can change so that the runtime
// gets in. One for another C library or processor just runs unprofiled; see loader/loadable.h.
#pragma once

#include "support/failure.h"

// As a shell reports them.
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

// Returns 0, or else one of the statuses above with the reason.
int program_check(const char *name, GError **error);
