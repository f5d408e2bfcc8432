// Follows the pointers among the live blocks at a dump, and puts the outcome in the ledger.
//
// Invariant: whatever fails, the figures are either whole or marked as absent, and the rest of the
//            ledger is untouched. What is lost is published before retention is begun.
// Context:   under the dump's lock, with the recorder paused and signals blocked.
#pragma once

#include "recorder/ledger.h"

// What the calling thread held as it entered the runtime, on its stack. Below lies nothing of the
// program's.
struct mp_entry_state {
  uintptr_t saved_registers[MP_SAVED_AT_ENTRY];
  uintptr_t return_address;
};

void mp_marking_start(void);

// `interrupted` is the stack pointer that our own signal handler found, or 0. With `is_exiting`,
// other threads may still be stopped afterwards; see runtime/tracing_helper.h.
void mp_marking_run(struct mp_ledger *ledger, const struct mp_entry_state *entry,
                    uintptr_t interrupted, bool is_exiting);

// The program has asked how large a block really is, and may use all of that.
MP_SHARED bool mp_program_uses_slack;

static inline void mp_note_use_of_slack(void) {
  if (MP_UNLIKELY(!MP_LOAD(mp_program_uses_slack)))
    MP_STORE(mp_program_uses_slack, true);
}

// New memory up to this size is cleared, since a pointer left from its last use would hide a leak.
MP_SHARED size_t mp_largest_cleared;
