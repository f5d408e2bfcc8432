// Where diverted calls arrive.
//
// Invariant: an allocator calls itself, so only the outermost call makes a record. Every release
//            takes one away, since an address that has none is passed over.
#pragma once

#include "interpose/own_functions.h"
#include "protocol/detour_plan.h"

// Its sixth argument is the trampoline.
mp_own_function *mp_hook_for(enum mp_allocator_function function);

// Calls the hook of a slot, which has saved the sixth argument on the stack, and restores every
// register but that of the result.
void mp_call_keeping_registers(void);

// The same for a function with no result. The hook gets the return address as its fifth argument.
void mp_release_keeping_registers(void);
