// A row of .eh_frame cut down to what nearly every step of a walk needs: the CFA, the return
// address just below it, and where the caller's rbp is.
#pragma once

#include "unwind/eh_frame.h"

enum mp_frame_kind {
  MP_FRAME_MALFORMED,
  MP_FRAME_OUTERMOST, // The stack ends here.
  MP_FRAME_FROM_SP,   // CFA = rsp + cfa_offset.
  MP_FRAME_LINKED,    // The usual frame pointer: rbp points to the saved rbp and return address.
  MP_FRAME_FROM_BP,   // CFA = rbp + cfa_offset.
  MP_FRAME_REALIGNED, // CFA is stored at rbp + cfa_offset, and the saved rbp at rbp + bp_offset.
  MP_FRAME_SIGNAL,    // rsp points to a ucontext_t.
  MP_FRAME_UNUSUAL,   // It takes the whole row; see full_unwinder.h.
  MP_FRAME_NO_TABLE,  // See frame_pointer.h.
};

// Any other `bp_offset` says where rbp is saved, relative to the CFA.
enum { MP_BP_UNCHANGED = INT16_MAX, MP_BP_LOST = INT16_MIN };

struct mp_frame_rule {
  int32_t cfa_offset;
  int16_t bp_offset;
  uint8_t kind;
  bool unrecorded : 1; // Set by the rule cache for the runtime's own frames.
  unsigned call : 3;   // Kept here by frame_pointer.c.
};

struct mp_frame_rule mp_frame_rule_of(enum mp_row_search search, const struct mp_frame_row *row);
