// Runs a function in a process that shares our memory but has its own copy of the descriptors.
//
// Invariant: the program cannot notice it. It raises no SIGCHLD, and wait() does not return it.
// Context:   signals must be blocked, so that none of the program's handlers runs in the helper.
//            The function shares this thread's thread-local storage, and must leave it alone.
#pragma once

#include "base/compiler.h"

struct mp_helper {
  int process;
  _Alignas(16) char stack[32 * MP_KIB]; // Its own, since no memory may be left to map.
};

bool mp_helper_start(struct mp_helper *helper, int (*function)(void *), void *argument);

// Waits for it, and returns what the function did, which must be from 0 to 255.
int mp_helper_finish(struct mp_helper *helper);

// In a helper: makes room for a few descriptors, and keeps standard error.
void mp_helper_close_descriptors(void);
