// Runs the leak scan at a dump: follows pointers from the roots through the live blocks
// (lib/reach), and stores the lost blocks and the retainers in the ledger.
//
// Invariant: whatever fails, the scan's figures are either complete or marked as absent, and the
//            rest of the ledger is untouched. Lost blocks are stored before retention is computed.
// Context:   under the dump's lock, with the recorder paused and signals blocked.
#pragma once

#include "recorder/ledger.h"

// The calling thread's registers, as mp_dump() saved them on its stack. Nothing of the program's
// lies below them.
struct mp_entry_state {
  uintptr_t saved_registers[MP_SAVED_AT_ENTRY];
  uintptr_t return_address;
};

void mp_marking_start(void);

// `interrupted` is the stack pointer that our own signal handler found, or 0. With `is_exiting`,
// other threads may still be stopped afterwards; see runtime/tracing_helper.h.
void mp_marking_run(struct mp_ledger *ledger, const struct mp_entry_state *entry,
                    uintptr_t interrupted, bool is_exiting);

// Set once the program has asked for a block's usable size, and so may store pointers beyond the
// size that it requested.
MP_SHARED bool mp_program_uses_slack;

static inline void mp_note_use_of_slack(void) {
  if (MP_UNLIKELY(!MP_LOAD(mp_program_uses_slack)))
    MP_STORE(mp_program_uses_slack, true);
}

// New blocks up to this size are zeroed, since a stale pointer in reused memory would hide a leak.
MP_SHARED size_t mp_largest_cleared;
