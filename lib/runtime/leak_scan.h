// The process's part in the leak scan at a dump. It stops its other threads, describes the calling
// thread, and waits while the collector or the scan program reads it; see protocol/scan.h.
//
// Invariant: whatever fails, the scan's figures are either complete or marked as absent, and the
//            rest of the ledger is untouched.
// Context:   under the dump's lock, with the recorder paused and signals blocked.
#pragma once

#include "runtime/scan_facts.h"

// The calling thread's registers, as mp_dump() saved them on its stack. Nothing of the program's
// lies below them.
struct mp_entry_state {
  uintptr_t saved_registers[MP_SAVED_AT_ENTRY];
  uintptr_t return_address;
};

// Call once, on the main thread.
void mp_leak_scan_start(void);

// `interrupted` is the stack pointer that our own signal handler found, or 0. With `is_exiting`,
// other threads may still be stopped afterwards; see runtime/tracing_helper.h.
void mp_leak_scan_run(struct mp_ledger *ledger, const struct mp_entry_state *entry,
                      uintptr_t interrupted, bool is_exiting);

// Scans for the program's own leak check, whatever the options are, and prints the leaks. It pauses
// the recorder itself, and leaves no result in the ledger. Returns a result of leak_report.h.
int mp_leak_scan_check(struct mp_ledger *ledger, const struct mp_entry_state *entry);

// Call before the process writes a dump's profile itself. If the collector has the result of the
// dump's scan, this scans again without it.
void mp_leak_scan_take_over(struct mp_ledger *ledger, const struct mp_entry_state *entry);

// New blocks up to this size are zeroed, since a stale pointer in reused memory would hide a leak.
MP_SHARED size_t mp_largest_cleared;

// A profile can name a global only in a module that the ledger lists, and modules are listed only
// when a stack passes through them. This lists the rest. Call it with the dump lock, and only while
// no other thread runs, so that the loader's list does not change.
void mp_list_all_modules(struct mp_ledger *ledger);
