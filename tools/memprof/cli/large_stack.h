// Gives the tool a stack of 8 MiB even under a small `ulimit -s`. Raising the limit would not do,
// since the profiled command must inherit it unchanged.
#pragma once

// Calls `function` on this thread with such a stack, and returns its result. Threads that start
// later get the same size.
int call_with_large_stack(int (*function)(int, char **), int count, char **arguments);
