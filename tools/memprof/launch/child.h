// Runs the profiled command as a child, so that its streams, signals, job control and exit status
// behave as if the tool were not there.
//
// Terms:     program image: a process between two execs.
//            ledger: the memory in which a process records its figures (ledger/layout.h).
#pragma once

#include "ledger/layout.h"
#include "support/failure.h"

#include <signal.h>
#include <stdint.h>

struct child {
  // The command, and a helper process by which we learn whether a signal went to the whole process
  // group; see child.c.
  pid_t id, probe;
  int probe_socket;
  sigset_t original_mask;
  int status; // As from waitpid().
  uint64_t peak_resident_size;
  bool has_timed_out; // Whether the program `timeout` has sent us a signal.
};

// Starts the command, and closes our copies of the `inherited` descriptors; see descriptors.h. Our
// signals stay blocked until child_forget(). A program that cannot load the runtime starts without
// it.
bool child_start(struct child *child, char **command, char **environment, const GArray *inherited,
                 GError **error);

// Relays signals until the command ends. The command then stays a zombie, so /proc still describes
// it.
void child_wait(struct child *child);
// Reaps the command, and unblocks our signals.
void child_forget(const struct child *child);

// Whether the process with this /proc folder is our command, and ended in the program image that
// wrote the ledger. Only a zombie shows that, and only our own child is sure to remain one.
bool child_has_kept_image(int folder, const struct mp_ledger_header *header);

// Returns the exit status, or dies of the signal that the command died of.
int end_like(int status);
