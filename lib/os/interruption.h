// Undoes what stopping a thread with ptrace has done to its system call, for the runtime and the
// tool. The kernel starts most calls again by itself; this is for the others.
//
// Invariant: it is a second defence. Whoever stops a thread first asks os/stop_effect.h.
#pragma once

#include "os/stop_effect.h"

// Position-independent code that transfers the rest, and then returns as the first call should
// have. An error after part of a transfer is not reported by that call.
MP_SHARED const char mp_finishing_code[], mp_finishing_code_end[];

// What it finds on the stack.
struct mp_finishing_frame {
  uint64_t done, number, flags, return_address;
};

// Whether the call may have failed, or stopped short, for the stop alone.
bool mp_interruption_has_harmed(const struct mp_system_call *call);

// Returns whether it has changed the state. `code` is where the thread has the code above, or 0. If
// the stack pointer has changed, `frame` must be put there first.
bool mp_interruption_repair(struct mp_stopped_state *state, const struct mp_thread_folder *folder,
                            uintptr_t code, struct mp_finishing_frame *frame);
