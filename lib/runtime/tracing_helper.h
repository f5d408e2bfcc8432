// Stops this process's other threads for the leak scan, and decides when they continue. A thread
// cannot trace its own process, so a helper process does it. The collector could too, but the
// threads would then stay stopped whenever someone stops the tool.
//
// In a process that is exiting, the helper keeps the threads stopped after the scan. Otherwise the
// time that we take would let them run long after the program's destructors, which they do not do
// without the profiler.
//
// Invariant: the helper releases the threads by itself if the exiting thread takes too long, since
//            that thread may be waiting for a lock that a stopped thread holds.
// Context:   raw system calls alone.
#pragma once

#include "protocol/scan_stop.h"

// Call under the dump's lock, with signals blocked. Returns when `job` is done, or without running
// it if no helper can be started. The helper releases the threads that `job` has stopped.
void mp_tracing_helper_run(struct mp_threads *threads, void (*job)(void *context), void *context);

// The functions below are for the thread that is ending the process. In any other thread they do
// nothing.

// Whether the helper is keeping the other threads stopped.
bool mp_stopped_threads_exist(void);

// The caller is about to take libc's locks. From now on the helper waits only briefly before it
// releases the threads.
void mp_stopped_threads_expect_locks(void);

// Ends the helper, and makes the other threads wait forever, unless the helper has already released
// them. The caller must take no more locks.
void mp_stopped_threads_park(void);

// Ends the helper, and lets the other threads continue.
void mp_stopped_threads_release(void);

// What the program has last given to PR_SET_PTRACER.
MP_SHARED long mp_program_tracer;
