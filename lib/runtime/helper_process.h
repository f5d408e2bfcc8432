// Runs a function in a helper process that shares our memory but has its own copy of the descriptor
// table. The runtime uses one when the program has no descriptor left, and to start other programs.
//
// Invariant: the helper is invisible to the program. It raises no SIGCHLD, and wait() ignores it.
// Context:   signals must be blocked, so that none of the program's handlers runs in the helper.
//            The function shares the caller's thread-local storage, and must not use it.
#pragma once

#include "base/compiler.h"

struct mp_helper {
  int process;
  _Alignas(16) char stack[32 * MP_KIB]; // Embedded, since no memory may be left to map.
};

// Returns false if no process can be started.
bool mp_helper_start(struct mp_helper *helper, int (*function)(void *), void *argument);

// Waits for the helper. Returns the function's result, which must be from 0 to 255, or ECHILD.
int mp_helper_finish(struct mp_helper *helper);

// Call in the helper. Closes its copies of a few descriptors to make room, but not standard error.
void mp_helper_close_descriptors(void);

// For a function that has failed with EMFILE. Runs it in a helper, which first closes its copies of
// a few descriptors. Returns the function's result, or EMFILE if no helper can be started.
int mp_helper_retry(struct mp_helper *helper, int (*function)(void));
