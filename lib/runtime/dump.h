// Has the profile written: a full snapshot that replaces the previous one.
//
// Where the tool holds the ledger it writes, and the process only adds what the tool cannot see.
//
// Invariant: other threads are held only while the figures are gathered, unless there is no memory
//            for a copy of them.
// Context:   safe in a signal handler, even one that interrupted malloc. Signals are blocked while
//            it runs, so a thread never waits for a dump of its own.
#pragma once

#include "os/signal_mask.h"

// In order of finality.
enum mp_dump_reason {
  MP_DUMP_ON_REQUEST,
  MP_DUMP_AS_PRECAUTION, // A checkpoint or a timed dump.
  MP_DUMP_BEFORE_ABORT,  // The program has handled the signal, and may yet go on.
  MP_DUMP_BEFORE_SIGNAL,
  MP_DUMP_BEFORE_FAILURE, // The runtime is ending the process.
  MP_DUMP_BEFORE_EXEC,
  MP_DUMP_BEFORE_DAEMON,
  MP_DUMP_AT_EXIT,
};

void mp_dump_after_fork(void);
void mp_dump_after_fork_in_parent(void); // In daemon(), it ends right away.

// Returns 0, or an errno value after a warning. `code` is the signal or the exit status, if any.
// After MP_DUMP_BEFORE_SIGNAL, other threads do not exit or exec until the process has died of it.
// MP_DUMP_AT_EXIT is for runtime/exit_handlers.h alone, since it may leave them stopped.
int mp_dump(enum mp_dump_reason reason, int code);

// The same, from our own handler. `context` is the kernel's.
void mp_dump_on_signal(enum mp_dump_reason reason, int number, const void *context);

// The process goes on after MP_DUMP_BEFORE_EXEC or MP_DUMP_BEFORE_DAEMON.
void mp_dump_take_back(void);

// Keeps enough address space set aside to write all stacks so far.
void mp_dump_keep_reserve(void);

// Between these two there is no dump, and the calling thread's signals are blocked.
mp_signal_set mp_dump_exclude(void);
void mp_dump_allow(mp_signal_set mask);

// Bytes in the last profile written.
uint64_t mp_dump_last_size(void);
