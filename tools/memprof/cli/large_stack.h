// Frees the tool from a small `ulimit -s`, which the command that it runs must still inherit.
#pragma once

// Returns what `function` does. It runs on the calling thread, with a stack of the usual size,
// which later threads get too.
int call_with_large_stack(int (*function)(int, char **), int count, char **arguments);
