// Checks, before attaching, that the process's seccomp filters allow every system call that
// attaching makes the process execute (os/call_table.def). A filter may kill the process for a
// forbidden call.
#pragma once

#include "attach/stopping.h"

// An error names a forbidden call, or says why the filters cannot be read. `needs_marks` adds
// the calls of `--idle`.
bool check_filters(struct mp_stopper *threads, bool needs_marks, GError **error);
