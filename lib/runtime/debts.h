// Lets a parent's profile name the children that have allocated and left no last profile, where no
// tool holds their ledgers: they were killed, could not write, or are still running.
//
// All processes of one fork tree share a table, which holds nothing but these notes.
//
// Ordering: a place is claimed by an exchange on its identity, and its parent is stored last.
#pragma once

#include "ledger/layout.h"

// In a process that is about to fork.
void mp_debts_prepare(void);

// In the child, with the identities of both.
void mp_debts_after_fork(uint64_t parent, uint64_t own);

// Both may be called again, and do nothing in a process that was not forked.
void mp_debts_incur(void);
void mp_debts_settle(void);

void mp_debts_list(struct mp_ledger_header *header);
