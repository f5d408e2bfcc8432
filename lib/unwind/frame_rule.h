// A frame rule: a row of .eh_frame reduced to the 8 bytes that nearly every unwinding step needs.
// It gives the canonical frame address (CFA), and where the return address and the caller's frame
// pointer are saved. The frame pointer register is called bp here, and the stack pointer sp.
#pragma once

#include "unwind/eh_frame.h"

enum mp_frame_kind {
  MP_FRAME_MALFORMED,
  MP_FRAME_OUTERMOST, // The stack ends here.
  MP_FRAME_FROM_SP,   // CFA = sp + cfa_offset.
  MP_FRAME_LINKED,    // bp points to the saved bp and the return address, and the CFA follows.
  MP_FRAME_FROM_BP,   // CFA = bp + cfa_offset.
  MP_FRAME_REALIGNED, // CFA is stored at bp + cfa_offset, and `bp_words` is from bp.
  MP_FRAME_SIGNAL,    // See mp_saved_by_signal().
  MP_FRAME_UNUSUAL,   // Needs the whole row; see full_unwinder.h.
  MP_FRAME_NO_TABLE,  // See frame_pointer.h.
};

enum { MP_BP_UNCHANGED = INT16_MAX, MP_BP_LOST = INT16_MIN };

struct mp_frame_rule {
  unsigned kind : 4;
  unsigned unrecorded : 1; // Set by the rule cache for the runtime's own frames.
  unsigned call : 3;       // frame_pointer.c caches the kind of the preceding call here.
  int cfa_offset : 24;
  int16_t bp_words, return_words; // Where each is saved, in words from the CFA.
};

// Reduces the result of a search of .eh_frame to a rule.
struct mp_frame_rule mp_frame_rule_of(enum mp_row_search search, const struct mp_frame_row *row);
