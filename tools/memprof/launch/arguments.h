// The arguments of another process, and our own copy of the command's.
#pragma once

#include "ledger/layout.h"

// Stores in a ledger those of the process whose folder in /proc is `folder`, unless the process has
// said that it ends: what is read may then be the next image's. See protocol/command.h.
void arguments_store(struct mp_ledger_header *header, int folder, bool with_arguments);

// Overwrites the last `count` of our arguments, so that ps does not show on our line a password
// that the command has removed from its own.
void arguments_hide_own(char **own, size_t count);
