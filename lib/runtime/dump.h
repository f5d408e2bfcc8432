// Writes the profile: a full snapshot that replaces the previous one.
//
// Context: safe in a signal handler, even one that interrupted malloc. Signals are blocked while
//          it runs, so a thread never waits for a dump of its own.
#pragma once

#include "common/arena.h"

// In order of finality.
enum mp_dump_reason {
  MP_DUMP_ON_REQUEST,
  MP_DUMP_AS_PRECAUTION, // A checkpoint or a timed dump.
  MP_DUMP_BEFORE_DEATH,  // By a signal or a fatal error.
  MP_DUMP_BEFORE_EXEC,
  MP_DUMP_BEFORE_DAEMON,
  MP_DUMP_AT_EXIT,
};

void mp_dump_start(bool histograms, struct mp_arena *arena);
void mp_dump_after_fork(void);

// Returns 0, or an errno value after a warning. `fatal_signal` may be 0.
int mp_dump(enum mp_dump_reason reason, int fatal_signal);

// For a handler that then dies of the signal. Until it has, other threads do not exit or exec.
void mp_dump_and_expect_death(int fatal_signal);

// The process goes on after MP_DUMP_BEFORE_EXEC.
void mp_dump_exec_failed(void);

// Bytes in the last profile written.
uint64_t mp_dump_last_size(void);
