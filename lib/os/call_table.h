// Looks up what we know about a system call: how it reacts when ptrace stops its thread, and
// whether a seccomp filter can be expected to allow it. call_table.def has a row for each call.
//
// Context: safe inside malloc and signal handlers.
#pragma once

#include "base/compiler.h"

enum mp_call_property {
  // What a ptrace stop does to a thread that waits in the call. Used by os/stop_effect.c.
  MP_RESUMES = 1 << 0,      // The kernel resumes the wait, with the time that was left.
  MP_RESTARTS = 1 << 1,     // The call must be made again, so any timeout begins anew.
  MP_MILLISECONDS = 1 << 2, // The timeout is an int, negative for none, and not a pointer.
  MP_INPUT = 1 << 3,        // The effect depends on the descriptor that the call waits for.
  MP_OUTPUT = 1 << 4,       // The call may return after writing only part of its data.

  // How a call that returned too few bytes can be repaired. Used by os/interruption.c.
  MP_REREAD = 1 << 5, // If it reads zeros or random bytes, the call can simply be made again.
  MP_FINISH = 1 << 6, // mp_finishing_code can transfer the rest.

  MP_NO_LOCK = 1 << 7, // No allocator holds a lock while it waits in this call.
  MP_BASIC = 1 << 8,   // A seccomp filter that we cannot read is assumed to allow the call.
  MP_STRICT = 1 << 9,  // seccomp's strict mode allows the call.
};

struct mp_call_traits {
  uint16_t properties;
  uint8_t size, flags, timeout; // The position of each argument, or 0 if there is none.
};

// Returns a zeroed struct for a call that is not in the table, and for -1.
struct mp_call_traits mp_call_traits(long number);

// The argument at a position from mp_call_traits, or 0 if the call has no such argument.
static inline uint64_t mp_call_argument(const uint64_t arguments[6], uint8_t position) {
  return position ? arguments[position] : 0;
}
