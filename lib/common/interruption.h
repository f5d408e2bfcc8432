// Undoes what stopping a thread with ptrace has done to its system call, for the runtime and the
// tool. The kernel starts most calls again by itself; this is for the others.
#pragma once

#include "common/compiler.h"

#include <sys/user.h>

enum {
  MP_RED_ZONE = 128,
  // The kernel's own results, which never reach a program.
  MP_RESTART_FIRST = 512,
  MP_RESTART_UNLESS_HANDLED = 514,
  MP_RESTART_FROM_BLOCK = 516,
};

// Position-independent code that transfers the rest, and then returns as the first call should
// have.
MP_SHARED const char mp_finishing_code[], mp_finishing_code_end[];

// What it finds on the stack.
struct mp_finishing_frame {
  uint64_t done, number, flags, return_address;
};

// Returns whether it has changed the registers. `code` is where the thread has the code above, or
// 0. If the stack pointer has changed, `frame` must be put there first.
bool mp_interruption_repair(struct user_regs_struct *registers, uintptr_t code,
                            struct mp_finishing_frame *frame);
