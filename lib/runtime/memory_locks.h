// Implements mlockall() so that it covers the program's memory and not the profiler's.
//
// The kernel refuses MCL_CURRENT if all mappings together exceed RLIMIT_MEMLOCK, and for a
// privileged caller it makes all of them resident. The profiler's large mappings must neither count
// nor become resident, so the program's regions are measured and locked one by one. MCL_FUTURE is
// left to the kernel, and mp_map() keeps the profiler's later mappings unlocked.
//
// Terms:     recorder: the code that records each allocation and free (recorder/thread.h).
// Context:   any thread, outside the recorder.
#pragma once

#include "base/compiler.h"

// Does what mlockall() does. Returns 0 or a negated errno value.
long mp_lock_all_memory(int flags);

// Does what munlockall() does. Returns 0 or a negated errno value.
long mp_unlock_all_memory(void);
