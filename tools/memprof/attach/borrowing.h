// Finds a thread that can run our code without waiting for a lock that it holds itself.
#pragma once

#include "attach/target.h"

// Leaves it stopped. Unless `calls_libc`, any that can be stopped safely will do. Only inside
// with_tracer(). `began` is when the first attempt did, since patience grows with time.
bool borrow_thread(const struct target *target, bool calls_libc, gint64 began,
                   struct tracee *tracee, GError **error);

// Whether a stopped thread is in a wait in which no allocator holds a lock.
bool is_waiting_without_locks(const struct tracee *tracee);

// Whether a stopped thread may be inside fork(), which holds all of the allocator's locks.
bool may_be_forking(const struct target *target, const struct tracee *tracee);

bool is_loader_idle(const struct target *target);
