// Keeps the facts that the leak scan needs about this process (protocol/scan.h).
#pragma once

#include "protocol/scan.h"
#include "recorder/ledger.h"

MP_SHARED struct mp_scan_facts mp_scan_facts;

// Call once, on the main thread.
void mp_scan_facts_start(void);

// Call for each new ledger.
void mp_scan_facts_use(const struct mp_ledger *ledger);

// Call when the program asks for the usable size of a block.
static inline void mp_note_use_of_slack(void) {
  if (MP_UNLIKELY(!MP_LOAD(mp_scan_facts.uses_slack)))
    MP_STORE(mp_scan_facts.uses_slack, true);
}

// For __lsan_register_root_region(), or with -1 its reverse. Inside the recorder, from any thread.
void mp_root_region_change(struct mp_arena *arena, struct mp_range range, int change);
