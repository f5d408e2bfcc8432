// The hooks that detoured allocator functions jump to. Each calls the original and records the
// call.
//
// Terms:     detour: a jump patched over the start of a function (protocol/detour_plan.h).
// Invariant: an allocator calls its own functions, so only the outermost call records an
//            allocation. Every free, nested or not, removes the block's record if there is one.
#pragma once

#include "interpose/own_functions.h"
#include "protocol/detour_plan.h"

// Returns the function's hook, whose sixth argument is the trampoline to the original.
mp_own_function *mp_hook_for(unsigned function);

// Assembly that calls a slot's hook and preserves every register except the result's. The slot's
// stub has saved the sixth argument on the stack.
void mp_call_keeping_registers(void);

// As mp_call_keeping_registers(), for a function without a result. The hook gets the return address
// as its fifth argument.
void mp_release_keeping_registers(void);
