// A *dump* completes the ledger and has the whole profile written, replacing the previous one.
// run_dump() in dump.c lists the steps. The last step is up to the current writer (writer.h).
//
// Invariant: other threads are paused only while the figures are gathered. They also wait for the
//            file only if there is no memory for a copy of the figures.
// Context:   safe in a signal handler, even one that has interrupted malloc. Signals are blocked
//            during a dump, so a thread never waits for a dump of its own.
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
  MP_DUMP_LEAK_CHECK, // Writes no profile. mp_dump() returns a result of runtime/leak_report.h.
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

// Resets the state in a forked child.
void mp_dump_after_fork(void);

// The parent's fork handler. Inside daemon() the parent is about to exit, so it first waits until
// the child has connected to the collector.
void mp_dump_after_fork_in_parent(void);

// Makes a dump. `code` is the signal number or the exit status, if any. Returns 0, or an errno
// value after a warning. Returns ESRCH silently in a child of vfork().
//
// After MP_DUMP_BEFORE_SIGNAL, other threads cannot exit or exec until the signal has killed the
// process. Only exit_handlers.c may use MP_DUMP_AT_EXIT, which may leave the other threads stopped.
int mp_dump(enum mp_dump_reason reason, int code);

// Calls mp_dump() from the runtime's signal handler. `context` is the handler's ucontext_t.
void mp_dump_on_signal(enum mp_dump_reason reason, int number, const void *context);

// Undoes MP_DUMP_BEFORE_EXEC or MP_DUMP_BEFORE_DAEMON, after that call has failed.
void mp_dump_take_back(void);

// Blocks the calling thread's signals, and keeps all dumps out. Returns the previous signal mask.
mp_signal_set mp_dump_exclude(void);

// Undoes mp_dump_exclude().
void mp_dump_allow(mp_signal_set mask);
