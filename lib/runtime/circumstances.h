// Records how a process began and ended, so that the tool can tell a crash from a child that was
// meant to die.
//
// Context: safe in a signal handler, and in the child of a fork.
#pragma once

#include "runtime/dump.h"

#include <memprof/extension_format.h>

// `run` has its process id. It may be called again.
void mp_circumstances_note_start(struct memprof_run *run);

// For any dump. `code` is as for mp_dump(), and `blocked` is the calling thread's own signal mask.
void mp_circumstances_note_end(struct memprof_run *run, enum mp_dump_reason reason, int code,
                               mp_signal_set blocked);
