// Runs a job in a helper process that may stop this process's other threads, and decides when they
// go on.
//
// In a process that is ending, the helper keeps them stopped after the job. A thread that went on
// would otherwise run long after the program's destructors, which it does not without us.
//
// Invariant: the helper lets them go by itself if the exiting thread takes too long, since that
//            thread may be waiting for a lock that one of them holds.
// Context:   raw system calls alone.
#pragma once

#include "reach/threads.h"

// Under the dump's lock, with signals blocked. Returns once the job is done, or at once if there
// can be no helper. Takes over the threads that the job has stopped.
void mp_tracing_helper_run(struct mp_threads *threads, void (*job)(void *context), void *context);

// The rest is for the thread that is ending the process. It does nothing in any other.

// Whether the others are being kept stopped.
bool mp_stopped_threads_exist(void);

// The caller is about to take locks of libc's, so the helper's patience is short from now on.
void mp_stopped_threads_expect_locks(void);

// Either ends the helper. After the first, no other thread runs again unless the helper had
// already let them go, so the caller must take no more locks.
void mp_stopped_threads_park(void);
void mp_stopped_threads_release(void);

// What the program has last given to PR_SET_PTRACER.
MP_SHARED long mp_program_tracer;
