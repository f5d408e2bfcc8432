// Gives the process a ledger, at start-up and after a fork, and says in it what the process is.
#pragma once

#include "base/arena.h"
#include "recorder/ledger.h"

// Call once before, while the arguments are still as they were given.
void mp_opening_keep_command(struct mp_arena *arena);

// `parent` is NULL at start-up. If there is no memory, the result is too.
struct mp_ledger *mp_open_ledger(const struct mp_ledger *parent);

// `shared` is its first granule.
struct mp_ledger *mp_open_attached_ledger(void *shared);

// Again, for a ledger that was opened before the options were known.
void mp_describe_process(struct mp_ledger *ledger);

// Stores the arguments and the title as they stand.
void mp_note_command(struct mp_ledger_header *header);

// The program's calls reach another malloc first, and that has not passed one on to ours so far.
MP_SHARED bool mp_malloc_is_foreign;
void mp_note_malloc_reached(void);

// Some calls to an allocator that is diverted are known not to come to us.
void mp_note_missed_calls(void);
