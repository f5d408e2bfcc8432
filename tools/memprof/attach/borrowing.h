// Finds a thread that can run our code without waiting for a lock that it holds itself.
#pragma once

#include "attach/target.h"

// Leaves it stopped. Unless `calls_libc`, any thread will do. Only inside with_tracer().
// Without an error, a failure means that a thread was slow to stop, and another try may do.
bool borrow_thread(const struct target *target, bool calls_libc, struct tracee *tracee,
                   GError **error);
