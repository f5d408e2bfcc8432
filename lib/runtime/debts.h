// Lets a profile name the children that have begun and left no last profile: they were killed,
// could not write, are still running, or run a program that the runtime does not reach.
//
// A parent names by their ids those that it starts under the tool, and those that it finds killed.
// A fork that the tool does not hold names itself, once it has allocated.
//
// All processes of one fork tree share a table, which holds nothing but these notes.
//
// Ordering: a place is claimed by an exchange on its identity, and its parent is stored last.
#pragma once

#include "ledger/layout.h"

// In a process that is about to fork.
void mp_debts_prepare(void);

// Before a process ends. The tool may end with it, and must first have heard of its forks.
void mp_debts_await_forks(void);

// In the child, with the identities of both, once it has asked for its ledger.
void mp_debts_after_fork(uint64_t parent, uint64_t own);

// Both may be called again, and do nothing in a process that was not forked.
void mp_debts_incur(void);
void mp_debts_settle(void);

// Both take a child's id, and are safe after vfork(). The first returns the place that holds it
// until that child has got a ledger, or NULL.
uint32_t *mp_debts_note_start(int child);
void mp_debts_note_kill(int child);

void mp_debts_list(struct mp_ledger_header *header);
