// Decodes the instructions around a return address. Each folder of lib/arch implements this.
//
// Invariant: it reads only memory that mp_is_readable() has just confirmed.
#pragma once

#include "unwind/frame_rule.h"

struct mp_call {
  bool is_call;     // Whether a call instruction precedes the address.
  bool is_direct;   // False for a call through a register, a pointer or the PLT.
  uintptr_t target; // 0 if it depends on a register.
};

struct mp_call mp_call_before(uintptr_t return_address);

// The rule for a frame of generated code, which has no unwind table. If the code at the return
// address only releases the frame and returns, as Python's trampolines do, those instructions give
// the rule. Otherwise its kind is MP_FRAME_NO_TABLE.
struct mp_frame_rule mp_rule_from_epilogue(uintptr_t return_address);
