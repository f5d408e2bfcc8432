// Where diverted calls arrive.
//
// Invariant: an allocator calls itself, so only the outermost call makes a record. Every release
//            takes one away, since an address that has none is passed over.
#pragma once

#include "common/plan.h"
#include "interpose/own_functions.h"

// Its sixth argument is the trampoline.
mp_own_function *mp_hook_for(enum mp_allocator_function function);

// Calls the hook of the slot whose trampoline is in r9, and restores every register but rax. The
// slot has pushed the r9 of the caller.
void mp_call_keeping_registers(void);

// The same for a function with no result, with rax too.
void mp_release_keeping_registers(void);
