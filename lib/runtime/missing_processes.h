// Lets a process notice its children that began and left no final profile: they were killed, could
// not write, are still running, or run a program that the runtime cannot enter.
// protocol/pending_children.h describes the whole scheme.
//
// With a collector, a parent notes as pending each child that it starts, reaps or leaves behind. If
// a child's id cannot be known, the profile says only that some process may be missing. The
// kernel's page-fault total for reaped children reveals a child that was reaped by a call we did
// not see.
//
// Without a collector, a parent notes the children that it finds killed. In addition, a forked
// child adds itself to the *fork table* when it first allocates, and removes itself after writing
// its final profile. All processes of one fork tree share that table.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
//            program image: a process between two execs.
// Ordering:  a slot of the fork table is claimed by a compare-and-swap on its identity. The parent
//            is stored last, with release, and mp_missing_list() acquires it.
#pragma once

#include "protocol/pending_children.h"

// Maps the fork table if there is none yet, so that the next child shares it.
void mp_missing_share(void);

// Call before a fork. Shares the fork table, and counts a child that has yet to connect.
void mp_missing_prepare(void);

// Waits briefly until this process's forked children have connected. Call it before the process
// ends, since the collector may end with it.
void mp_missing_await_forks(void);

// Call in a new process once it has asked for its ledger, with its parent's identity (0 at
// start-up) and its own. An identity is the random number that marks one program image's profiles.
void mp_missing_after_fork(uint64_t parent, uint64_t own);

// Adds this process to the fork table, at most once, and only if it was forked.
void mp_missing_add_self(void);

// Removes this process from the fork table, if it is there.
void mp_missing_remove_self(void);

// Records that `child` is starting a program. Returns its slot among the pending children, for the
// caller to clear if the exec fails, or NULL if it was not noted. Safe after vfork().
uint32_t *mp_missing_note_start(int child);

// Records that `child` has been reaped. `was_killed` means by SIGKILL. Safe after vfork().
void mp_missing_note_reaped(int child, bool was_killed);

// For a child whose id cannot be noted. Records an unknown missing process, unless the child's
// environment will make it write a profile for this run.
void mp_missing_note_environment(char *const *variables);

// Call these before and after any call that may reap a child. They may nest, and other threads may
// call them meanwhile.
void mp_missing_before_reaping(void);
void mp_missing_after_reaping(void);

// Call before an exit or exec. Checks for children that were reaped unseen, and with `is_exit`
// notes those that are left behind.
void mp_missing_check_children(bool is_exit);

// Records that the calling process is ending without having called exec, so its parent need not
// expect a profile of another program. Safe after vfork(), and needs little stack.
void mp_missing_note_end_without_exec(void);

// Writes the list of missing children into the ledger, for a dump.
void mp_missing_list(struct mp_ledger_header *header);

// Clears that list when the process continues after the dump. Unknown children stay noted.
void mp_missing_withdraw_list(struct mp_ledger_header *header);
