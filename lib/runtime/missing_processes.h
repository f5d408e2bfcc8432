// Lets a profile name the children that have begun and left no last profile: they were killed,
// could not write, are still running, or run a program that the runtime does not reach.
//
// Under the tool a parent notes the id of each child that it starts, reaps or leaves behind, and
// the tool removes those that have connected. Where the id cannot be known, the parent's profile
// says only that some process may be missing. The kernel's totals for reaped children show if one
// was reaped by a call that the runtime did not see.
//
// Without the tool a parent notes the children that it finds killed. A fork that the tool does not
// hold notes itself, once it has allocated.
//
// All processes of one fork tree share a table, which holds nothing but these notes.
//
// Ordering: a place is claimed by an exchange on its identity, and its parent is stored last.
#pragma once

#include "protocol/pending_children.h"

// In a process that is about to fork. The first is for a child that may never ask for a ledger.
void mp_missing_share(void);
void mp_missing_prepare(void);

// Before a process ends. The tool may end with it, and must first have heard of its forks.
void mp_missing_await_forks(void);

// In the child, with the identities of both, once it has asked for its ledger.
void mp_missing_after_fork(uint64_t parent, uint64_t own);

// Both may be called again, and do nothing in a process that was not forked.
void mp_missing_add_self(void);
void mp_missing_remove_self(void);

// Both take a child's id, and are safe after vfork(). The first returns the place that holds it
// until that child has got a ledger, or NULL.
uint32_t *mp_missing_note_start(int child);
void mp_missing_note_reaped(int child, bool was_killed);

// For a child that the tool cannot be told to expect: notes it unless its variables will make it
// write a profile for this run.
void mp_missing_note_environment(char *const *variables);

// Around any call that may reap a child. They nest, and other threads may call them meanwhile.
void mp_missing_before_reaping(void);
void mp_missing_after_reaping(void);

// Before an exit or exec: looks for children that were reaped unseen, or that an exit leaves
// behind.
void mp_missing_check_children(bool is_exit);

// The calling process is ending in the program that it began in, and the tool may not be told. Safe
// after vfork(), and needs little stack.
void mp_missing_note_end_without_exec(void);

// For a dump, and once the process goes on after it.
void mp_missing_list(struct mp_ledger_header *header);
void mp_missing_withdraw_list(struct mp_ledger_header *header);
