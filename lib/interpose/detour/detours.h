// Carries out the tool's plan; see protocol/detour_plan.h.
//
// Invariant: the plan is written once, before any of it is in force.
#pragma once

#include "protocol/detour_plan.h"

MP_SHARED struct mp_detour_plan mp_detour_plan;

// Returns 0 or an errno value. After this, a jump to a slot is recorded.
int mp_detours_map_slots(void);

// While there is one thread. Returns false if the program's code cannot be changed.
bool mp_detours_write_jumps(void);

bool mp_is_built_in_code(uintptr_t address);
