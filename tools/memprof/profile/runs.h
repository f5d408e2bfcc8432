// Relates the processes of the inputs to each other: how many runs they make up, and whether those
// ran to their end.
//
// A process that dies of a signal was meant to if its parent outlives it and exits with status 0,
// as in a death test. Shells and build tools go on after a crash without having expected it, so
// they excuse only the signals by which a process is asked to stop.
//
// Invariant: every input takes part, even one that --process leaves out.
#pragma once

#include "profile/raw_parts.h"

// An image is one program that a process ran: a raw profile, without its figures.
GArray *images_new(void);
void images_add(GArray *images, const struct raw_parts *parts);

// Fills in `completion`, `run_count` and `repeated_runs`. It reorders the images.
void judge_runs(GArray *images, struct memprof_run *sum);
