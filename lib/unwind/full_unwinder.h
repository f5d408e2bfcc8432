// Steps over the rare frame whose table needs other registers than sp and bp, or an expression:
// the loader's TLS descriptors, assembly such as OpenSSL's, or a leaf that a signal interrupted.
//
// A walk does not keep those registers. So this starts from its own, and decodes every frame up to
// the one in question. It is some twenty times as slow as a walk.
//
// Invariant: it reads the stack only where the probe allows.
#pragma once

#include "base/arena.h"
#include "unwind/frame_program.h"
#include "unwind/stack_probe.h"

struct mp_registers {
  uintptr_t values[MP_REGISTER_COUNT]; // The PC is a return address.
  uint64_t known;                      // A bit for each. Set it to 0 before each walk.
};

// Leaves in `registers` those of the caller of the frame with this stack pointer and return
// address. Within one walk it goes on from where it was.
bool mp_unwind_in_full(struct mp_registers *registers, uintptr_t sp, uintptr_t return_address,
                       struct mp_stack_probe *probe, struct mp_arena *arena);

// Returns false if the expression is malformed or needs what is not known. `first` may be NULL.
bool mp_evaluate(struct mp_cursor expression, const struct mp_registers *registers,
                 const uintptr_t *first, struct mp_stack_probe *probe, uintptr_t *result);
