// Hands the suppressions of `memprof run` to the runtime, which stores them in each profile and
// applies them in the program's own leak checks. They travel in a hidden file in the output folder,
// since the user's files may be pipes, or have paths relative to a folder that a child has left.
#pragma once

#include "collect/recording.h"
#include "support/failure.h"

// The name of the file in the output folder, followed by the run's id.
#define RUN_SUPPRESSIONS ".memprof-suppressions."

// Writes the file. `suppressions` is an array of suppression.
bool run_suppressions_write(const struct recording *recording, const GArray *suppressions,
                            GError **error);
void run_suppressions_remove(const struct recording *recording);
