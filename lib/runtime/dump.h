// Has the profile written: a full snapshot that replaces the previous one.
//
// Where the tool holds the ledger it writes, and the process only adds what the tool cannot see.
//
// Invariant: other threads are held only while the figures are gathered, unless there is no memory
//            for a copy of them.
// Context:   safe in a signal handler, even one that interrupted malloc. Signals are blocked while
//            it runs, so a thread never waits for a dump of its own.
#pragma once

#include "base/lock.h"
#include "os/signal_mask.h"

enum mp_dump_reason {
  MP_DUMP_ON_REQUEST,
  MP_DUMP_SCHEDULED,    // A checkpoint or a timed dump.
  MP_DUMP_BEFORE_ABORT, // The program has handled SIGABRT, and may yet continue.
  MP_DUMP_BEFORE_SIGNAL,
  MP_DUMP_BEFORE_FAILURE, // The runtime is ending the process.
  MP_DUMP_BEFORE_EXEC,
  MP_DUMP_BEFORE_DAEMON,
  MP_DUMP_AT_EXIT,
};

// The properties of a reason. dump.c has the table.
struct mp_dump_kind {
  uint8_t end;       // The MEMPROF_END_* to record. With MEMPROF_END_NONE the process continues.
  bool is_final;     // This is the program image's last profile, unless exec or daemon() fails.
  bool is_certain;   // The process ends for sure, so the dump is never taken back.
  bool is_voluntary; // The program has chosen to end. The option dump_at_exit governs these.
  bool scans_leaks;
};

// A dump in progress.
struct mp_dump {
  enum mp_dump_reason reason;
  struct mp_dump_kind kind;
  int code, error;
  const struct mp_entry_state *entry; // The calling thread's registers, as roots for the leak scan.
  struct mp_ledger *ledger;
  bool may_have_profile; // False in a child that calls exec without having allocated.
};

// Held during a dump. Take it with mp_dump_exclude(), unless a try is enough.
MP_SHARED struct mp_lock mp_dump_lock;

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

// Between these two there is no dump, and the calling thread's signals are blocked.
mp_signal_set mp_dump_exclude(void);
void mp_dump_allow(mp_signal_set mask);
