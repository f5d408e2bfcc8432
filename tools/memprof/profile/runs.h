// Works out how many runs (executions of a command) the inputs make up, and whether those
// completed. `memprof check` does not pass a run that crashed or timed out.
//
// A process that dies of a signal is taken to have done so on purpose, as in a death test, if its
// parent outlives it and exits with status 0. Shells and build tools carry on after any crash, so
// under them only a signal that asks a process to stop counts as intended. A fault such as
// SIGSEGV is intended only in a death test of googletest: a server outlives a crashed worker too.
// For the same reason, abort() is intended only in the child of a test.
//
// Invariant: every input takes part, even one that --process leaves out.
#pragma once

#include "profile/raw_parts.h"

// An empty list of program images. A program image is what a process runs between two execs; each
// has one raw profile.
GArray *images_new(void);
void images_add(GArray *images, const struct raw_parts *parts);

// Fills in `completion`, `run_count` and `repeated_runs`. It reorders the images.
void judge_runs(GArray *images, struct memprof_run *sum);
