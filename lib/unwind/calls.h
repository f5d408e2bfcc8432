// Reads the call instruction that comes before a return address.
//
// Invariant: it reads only what the kernel has just said is readable.
#pragma once

#include "base/compiler.h"

struct mp_call {
  bool is_call;
  bool is_direct;   // Not through a register, a pointer or a procedure linkage table.
  uintptr_t target; // 0 if it depends on a register.
};

struct mp_call mp_call_before(uintptr_t return_address);
