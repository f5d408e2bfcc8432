// Reads a profiled process's command line from /proc, and hides the tool's own copy of it.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            program image: a process between two execs.
#pragma once

#include "ledger/layout.h"

// Stores in the ledger the arguments of the process whose /proc folder is `folder`. Does nothing
// once the process has reported its end, since they may then be the next program image's. See
// protocol/command.h.
void arguments_store(struct mp_ledger_header *header, int folder, bool with_arguments);

// Overwrites the last `count` of our arguments, so that ps does not show on our line a password
// that the command has removed from its own.
void arguments_hide_own(char **own, size_t count);
