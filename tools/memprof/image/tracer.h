// Runs the code that stops another process's threads in a child process, which shares our memory
// and descriptors.
//
// Invariant: the threads never stay stopped. The child runs on if the tool is stopped, and blocks
//            all signals. It dies if the tool is killed, and the kernel then releases its tracees.
//            A job may choose to release them itself first, with PR_SET_PDEATHSIG.
//            The tool's own wait calls see nothing of the child or its tracees.
#pragma once

#include <stdbool.h>

// The calling thread waits meanwhile. `job` has 1 MiB of stack, and returns 0. Returns false if the
// child could not start, or was killed.
bool run_in_tracer(int (*job)(void *context), void *context);
