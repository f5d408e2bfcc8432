// Judges whether code without an unwind table, such as a JIT's, has kept a frame pointer.
//
// If it has not, bp is junk or belongs to a frame further out, and following it would invent
// callers or drop some. So the return address beside it must follow a call that could have led
// here, and no return address may lie below it.
//
// Invariant: it reads code and the stack only where the kernel or the probe allows.
#pragma once

#include "unwind/rule_cache.h"
#include "unwind/stack_probe.h"

// `return_address` is the word above the one that `bp` points to.
bool mp_is_frame_pointer(uintptr_t bp, uintptr_t sp, uintptr_t return_address,
                         struct mp_rule_cache *rules, struct mp_stack_probe *probe);

bool mp_holds_return_address(uintptr_t slot, struct mp_rule_cache *rules,
                             struct mp_stack_probe *probe);
