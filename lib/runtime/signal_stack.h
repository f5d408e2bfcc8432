// The alternate stack on which a thread handles its own stack overflow.
//
// Invariant: ours is installed only while the program has none on that thread, and it is reported
//            to the program as none. It belongs to the thread state, and passes on with that.
#pragma once

#include "recorder/thread.h"

#include <signal.h>

void mp_signal_stack_install(struct mp_thread *self);
void mp_signal_stack_remove(struct mp_thread *self);

// sigaltstack() as the program should see it.
int mp_signal_stack_change(const stack_t *wanted, stack_t *old);
