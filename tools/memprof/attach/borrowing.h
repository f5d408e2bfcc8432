// Borrows a thread of the process: finds and stops a thread that can run our code. That code calls
// dlopen() and malloc(), so the thread must not already hold a lock of the loader or the allocator.
#pragma once

#include "attach/target.h"

// Sets `*borrowed` to a stopped thread. Unless `calls_libc`, any thread that can be stopped safely
// will do. `began` is the time of the first attempt, because a stop with a small side effect, such
// as a restarted timeout, is accepted after a while. Call only inside with_tracer().
bool borrow_thread(const struct target *target, bool calls_libc, int64_t began,
                   struct mp_tracee **borrowed, GError **error);

// Whether a stopped thread is in a wait in which no allocator holds a lock.
bool is_waiting_without_locks(const struct mp_tracee *tracee);

// Whether a stopped thread may be inside fork(), which holds all of the allocator's locks.
bool may_be_forking(const struct target *target, const struct mp_tracee *tracee);

// Whether no thread holds one of the dynamic loader's locks.
bool is_loader_idle(const struct target *target);
