// Decodes the call instruction before a return address. Each folder of lib/arch implements this.
//
// Invariant: it reads only memory that mp_is_readable() has just confirmed.
#pragma once

#include "base/compiler.h"

struct mp_call {
  bool is_call;     // Whether a call instruction precedes the address.
  bool is_direct;   // False for a call through a register, a pointer or the PLT.
  uintptr_t target; // 0 if it depends on a register.
};

struct mp_call mp_call_before(uintptr_t return_address);
