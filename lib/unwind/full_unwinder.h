// Unwinds the rare frame whose table needs an expression, or registers other than sp and bp.
// Examples are the loader's TLS descriptors, OpenSSL's assembly, and a leaf function interrupted by
// a signal.
//
// The ordinary walk (walk.h) does not track those registers. So this unwinder starts from its own
// registers, and decodes every frame up to the wanted one. It is about twenty times slower.
//
// Invariant: it reads the stack only where the probe (stack_probe.h) allows.
#pragma once

#include "base/arena.h"
#include "unwind/frame_program.h"
#include "unwind/stack_probe.h"

struct mp_registers {
  uintptr_t values[MP_REGISTER_COUNT]; // The PC is a return address.
  uint64_t known; // A bit for each valid register. Set it to 0 before each walk.
};

// Finds the frame with this stack pointer and return address, and leaves its caller's registers in
// `registers`. A later call in the same walk continues from there. Returns false on failure.
bool mp_unwind_in_full(struct mp_registers *registers, uintptr_t sp, uintptr_t return_address,
                       struct mp_stack_probe *probe, struct mp_arena *arena);

// Evaluates a DWARF expression, with `*first` on the operand stack unless `first` is NULL. Returns
// false if the expression is malformed or needs an unknown value.
bool mp_evaluate(struct mp_cursor expression, const struct mp_registers *registers,
                 const uintptr_t *first, struct mp_stack_probe *probe, uintptr_t *result);
