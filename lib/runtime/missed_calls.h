// Tracks whether some of the program's allocations do not reach the runtime. The profile then has
// the flag MEMPROF_RUN_FOREIGN_ALLOCATOR, so that its totals are not taken for complete.
#pragma once

#include "recorder/ledger.h"

// True while the program's calls go to another malloc that has not yet passed any on to ours.
// MP_SHARED (base/compiler.h) is `extern` with hidden visibility.
MP_SHARED bool mp_malloc_is_foreign;

// Clears mp_malloc_is_foreign, because that malloc has now passed a call on.
void mp_note_malloc_reached(void);

// True once some calls to an allocator are known to bypass the runtime. It is never cleared.
MP_SHARED bool mp_has_missed_calls;
// Sets mp_has_missed_calls.
void mp_note_missed_calls(void);
