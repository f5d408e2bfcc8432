// Decides whether code without an unwind table, such as a JIT's, keeps a frame pointer (bp).
//
// If it does not, bp is junk or belongs to an outer frame, and following it would invent or skip
// callers. So we require that the return address beside the saved bp follows a call that could have
// led here, or is an interpreter's, and that no other return address lies between sp and bp.
//
// Invariant: it reads code and stack memory only after checking that they are readable.
#pragma once

#include "unwind/rule_cache.h"
#include "unwind/stack_probe.h"

// Without an unwind table, a frame pointer that implies a larger frame is taken for junk.
#define MP_LARGEST_GUESSED_FRAME MP_MIB

// `return_address` is the word above the one that `bp` points to.
bool mp_is_frame_pointer(uintptr_t bp, uintptr_t sp, uintptr_t return_address,
                         struct mp_rule_cache *rules, struct mp_stack_probe *probe);

// Whether the stack word at `slot` is plausible as a return address.
bool mp_holds_return_address(uintptr_t slot, struct mp_rule_cache *rules,
                             struct mp_stack_probe *probe);
