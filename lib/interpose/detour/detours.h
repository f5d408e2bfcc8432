// Installs detours: jumps from the start of an allocator's functions to our hooks. The tool plans
// them; see protocol/detour_plan.h.
//
// Invariant: the plan is written once, before any detour is active.
#pragma once

#include "protocol/detour_plan.h"

MP_SHARED struct mp_detour_plan mp_detour_plan;

// Maps the plan's slots (the code that each detour jumps to), so that jumps to them can be written.
// Returns 0 or an errno value.
int mp_detours_map_slots(void);

// Requires that the process has one thread. Returns false if its code cannot be made writable.
bool mp_detours_write_jumps(void);

// Whether the address is in the code of an allocator that is built into the program.
bool mp_is_built_in_code(uintptr_t address);
