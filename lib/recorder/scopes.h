// Begins and ends the scopes and pauses of <memprof/scope.h>. scope_blocks.h counts their blocks.
//
// A change of scope touches only the nesting (nesting.h) and one scope node. It advances no epoch
// and clears no cache.
//
// Invariant: a call that cannot be followed sets MEMPROF_RUN_SCOPES_INEXACT, and harms nothing.
// Context:   any thread or signal handler, outside the recorder.
#pragma once

#include "ledger/scope_layout.h"
#include "recorder/ledger.h"

// Returns the token for mp_scope_end(): the use's serial number, or 0 if there is nothing to end.
uint64_t mp_scope_begin(enum mp_scope_kind kind, const char *name);
void mp_scope_end(uint64_t token);

// Adds a pause, or takes one away. A resume without a pause is ignored.
void mp_scopes_pause(enum mp_scope_kind kind, bool pauses);

// Ends the calling thread's scopes as the thread ends.
void mp_scopes_end_thread(struct mp_ledger *ledger);

// Opens the scopes of the process and of the calling thread again, in the child's ledger or NULL.
void mp_scopes_after_fork(struct mp_ledger *ledger);
