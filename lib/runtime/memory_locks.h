// mlockall() for the program's memory alone.
//
// The kernel refuses MCL_CURRENT if all mappings together exceed RLIMIT_MEMLOCK, and for a
// privileged caller it fills every one of them. Ours must neither count nor be filled, so the
// program's regions are measured and locked one by one. MCL_FUTURE is left to the kernel, and
// mp_map() evades it.
//
// Context: any thread, outside the recorder.
#pragma once

#include "base/compiler.h"

// Both return 0 or a negated errno value.
long mp_lock_all_memory(int flags);
long mp_unlock_all_memory(void);
