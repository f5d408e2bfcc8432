// The hooks that mmap(), munmap(), mremap() and madvise() jump to after attaching. They record the
// extents of new mappings, as interpose/mapping_functions.h does in a process that is recorded from
// its start.
//
// Terms:     extent: an address range whose use is recorded (recorder/extents.h).
// Invariant: a detour also catches the calls that libc makes for itself, for malloc and for thread
//            stacks. Those get no extent, as under the other runtimes.
#pragma once

#include "interpose/own_functions.h"

// Call as a session starts, while no module can be loaded or unloaded.
void mp_mapping_hooks_start(void);

// Returns the hook for an MP_MAPPING_* number (protocol/detour_plan.h).
mp_own_function *mp_mapping_hook_for(unsigned function);
