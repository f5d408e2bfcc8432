// Runs a command so that its streams, signals and end are as they would be without us between.
#pragma once

#include "support/failure.h"

// Gives up our standard input and output to it, and waits. `*status` is as from waitpid().
bool child_run(char **command, char **environment, int *status, GError **error);

// Returns the exit status, or dies of the signal that the command died of.
int end_like(int status);
