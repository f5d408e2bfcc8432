// Repairs a system call that a ptrace stop has cut short, so that the program sees the result it
// would have had without the stop. The kernel restarts most calls by itself. This module handles
// calls that fail with EINTR, and transfers that return after only part of their data.
//
// Invariant: a repair is only a fallback: os/thread_stopper.h first asks os/stop_effect.h whether a
//            stop is safe.
// Context:   uses only raw system calls, and no libc.
#pragma once

#include "os/stop_effect.h"

// The finishing code, which the stopped thread runs once it is released. It transfers the rest of
// the data, and returns the total to the program as the result of the original call. If the rest
// fails, it returns the bytes done so far, as the kernel would. It is position-independent, so the
// tool can copy it into a process.
MP_SHARED const char mp_finishing_code[], mp_finishing_code_end[];

// What the finishing code expects at the stack pointer: the bytes that are done, the number of the
// system call, and the flags register and PC to restore.
struct mp_finishing_frame {
  uint64_t done, number, flags, return_address;
};

// Whether the call may have failed, or returned early, only because of the stop.
bool mp_interruption_has_harmed(const struct mp_system_call *call);

// Changes `state` to repair its call, and returns whether it did. `code` is the address of the
// finishing code in the thread's process, or 0 if there is none. If the stack pointer in `state`
// has changed, the caller must write `frame` there before it sets the registers.
bool mp_interruption_repair(struct mp_stopped_state *state, const struct mp_thread_folder *folder,
                            uintptr_t code, struct mp_finishing_frame *frame);
