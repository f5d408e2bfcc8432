// Runs a command so that its streams, signals and end are as they would be without us between.
#pragma once

#include "support/failure.h"

#include <signal.h>
#include <stdint.h>

struct child {
  pid_t id, witness;
  int witness_socket;
  sigset_t original_mask;
  int status; // As from waitpid().
  uint64_t peak_resident_size;
};

// Gives up our standard input and output to it. Signals stay blocked until it is forgotten.
bool child_start(struct child *child, char **command, char **environment, GError **error);
void child_wait(struct child *child);
void child_forget(const struct child *child);

// Returns the exit status, or dies of the signal that the command died of.
int end_like(int status);
