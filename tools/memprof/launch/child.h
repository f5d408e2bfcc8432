// Runs a command so that its streams, signals and end are as they would be without us between.
#pragma once

#include "ledger/layout.h"
#include "support/failure.h"

#include <signal.h>
#include <stdint.h>

struct child {
  pid_t id, witness;
  int witness_socket;
  sigset_t original_mask;
  int status; // As from waitpid().
  uint64_t peak_resident_size;
  bool has_timed_out; // The program `timeout` has sent us a signal.
};

// Gives up the `inherited` descriptors to it; see descriptors.h. Signals stay blocked until it is
// forgotten. A program that cannot load the runtime starts without it.
bool child_start(struct child *child, char **command, char **environment, const GArray *inherited,
                 GError **error);

// The command stays a zombie from the first of these to the second.
void child_wait(struct child *child);
void child_forget(const struct child *child);

// Whether the process with that folder in /proc is our command, and has ended in the program that
// the ledger is of. Only a zombie shows that, and only our own is sure to be there still.
bool child_has_kept_image(int folder, const struct mp_ledger_header *header);

// Returns the exit status, or dies of the signal that the command died of.
int end_like(int status);
