// Copies the process's own command line into its ledger. See protocol/command.h for what is stored.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
#pragma once

#include "base/arena.h"
#include "ledger/layout.h"

// Records where the arguments lie. Call it once at start-up, before the program can change them.
void mp_arguments_find(struct mp_arena *arena);

// Stores the program's name and title as they are now, and optionally the arguments.
void mp_arguments_store(struct mp_ledger_header *header, bool with_arguments);

// Call as the heap grows. Stores the title if the heap is larger than ever, since a server's title
// at its peak tells what it was doing, and its last one only that it was idle.
void mp_arguments_note_growth(struct mp_ledger_header *header, uint64_t heap_size);
