// Decodes from .eh_frame how to get from a frame to its caller's.
//
// Only what a walk needs is kept: the canonical frame address (CFA, the caller's stack pointer),
// the return address just below it, and where the caller's rbp is.
//
// Invariant: it reads nothing outside the ranges that it is given, whatever they contain.
// Context:   pure; no memory, locks or system calls.
#pragma once

#include "common/compiler.h"

enum mp_frame_kind {
  MP_FRAME_UNKNOWN,   // No entry, or one that we cannot follow.
  MP_FRAME_OUTERMOST, // The stack ends here.
  MP_FRAME_FROM_SP,   // CFA = rsp + cfa_offset.
  MP_FRAME_LINKED,    // The usual frame pointer: rbp points to the saved rbp and return address.
  MP_FRAME_FROM_BP,   // CFA = rbp + cfa_offset.
  MP_FRAME_REALIGNED, // CFA is stored at rbp + cfa_offset, and the saved rbp at rbp + bp_offset.
  MP_FRAME_SIGNAL,    // rsp points to a ucontext_t.
};

// Any other `bp_offset` says where rbp is saved, relative to the CFA.
enum { MP_BP_UNCHANGED = INT16_MAX, MP_BP_LOST = INT16_MIN };

struct mp_frame_rule {
  int32_t cfa_offset;
  int16_t bp_offset;
  uint8_t kind;
  bool unrecorded; // Set by the rule cache for the runtime's own frames.
};

struct mp_unwind_tables {
  uintptr_t index; // .eh_frame_hdr
  const struct mp_range *readable;
  size_t readable_count;
};

// The rule that holds while the instruction at `address` runs.
struct mp_frame_rule mp_eh_frame_rule(const struct mp_unwind_tables *tables, uintptr_t address);
