// Runs the scan program, which does the leak scan for a process that has no collector. The program
// is embedded in the runtime and executed from a memfd, so it needs no file of ours on the machine.
// protocol/scan.h has the messages, and tools/memprof/heap/helper the program.
//
// Invariant: the program is invisible to this process. It is the child of a helper process
//            (helper_process.h), which opens our files in /proc for it and answers its messages.
// Context:   under the dump's lock, with signals blocked. Raw system calls alone.
#pragma once

#include "protocol/scan.h"
#include "recorder/ledger.h"

struct mp_scan_outcome {
  enum memprof_marking scan, retention;
};

// Scans this process, whose other threads are stopped, and stores the rows in the ledger. `folder`
// is the process's folder in /proc.
struct mp_scan_outcome mp_scan_program_run(struct mp_ledger *ledger, const char *folder,
                                           const struct mp_scan_call *call);
