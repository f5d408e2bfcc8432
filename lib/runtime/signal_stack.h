// Gives each thread an alternate signal stack, so that the profile can be written after a stack
// overflow.
//
// Terms:     recorder: the code that records each allocation and free (recorder/thread.h).
// Invariant: our stack is installed only while the program has none of its own on that thread, and
//            the program is told that there is none. The memory belongs to the `struct mp_thread`,
//            and is reused with it.
#pragma once

#include "recorder/thread.h"

#include <signal.h>

// Call on a thread when it first enters the recorder.
void mp_signal_stack_install(struct mp_thread *self);

// Call on a thread as it ends.
void mp_signal_stack_remove(struct mp_thread *self);

// sigaltstack() as the program should see it.
int mp_signal_stack_change(const stack_t *wanted, stack_t *old);
