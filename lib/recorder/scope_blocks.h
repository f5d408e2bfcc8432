// Counts blocks in the scopes that are open as they are allocated, and tracks each scope's peak.
//
// A scope's peak is the most bytes that one use of it has allocated and not yet freed. So a free
// counts only in the uses that are open and began before the block was allocated. The block's
// scoped entry tells the scopes, and usually the use too: it remembers one serial number, which it
// replaces when it has no live blocks. Only the blocks of other uses need a row in a table
// (serial_table.h).
//
// Terms:     use, scoped entry, cell: see ledger/scope_layout.h.
// Invariant: a block that is allocated during a pause has the key MP_PAUSED_KEY. It stays in the
//            block store, so the leak scan follows its pointers, but it is in no figure.
// Context:   runs inside the recorder. It takes the lock of each nesting that the block is in.
#pragma once

#include "recorder/thread.h"

// Whether the program has ever begun a scope or a pause. Until then nothing below is called.
MP_SHARED bool mp_scopes_are_used;

// Returns the key for a new block: that of its stack's entry for the open scopes. `is_counted` is
// false for a sample that needs no stack outside a scope.
uint64_t mp_scopes_key_for(struct mp_thread *self, struct mp_caller caller, bool is_counted,
                           enum memprof_maker maker);

// Adds a block to its scopes, or takes it away. `mark` is from mp_block_mark().
void mp_scopes_add(struct mp_thread *self, uint64_t key, uint64_t mark, uint64_t size,
                   struct mp_weights weights);
void mp_scopes_remove(struct mp_thread *self, uint64_t key, uint64_t mark, uint64_t size,
                      struct mp_weights weights);

// Whether the key is that of a scoped entry.
bool mp_scopes_has_key(const struct mp_thread *self, uint64_t key);

// Makes a live block, which has counted once, count by `weights` in the uses that have it.
void mp_scopes_reweigh(struct mp_thread *self, uint64_t key, uint64_t mark, uint64_t size,
                       struct mp_weights weights);

// Notes a change in the bytes of the live blocks that were allocated during a pause.
void mp_scopes_count_paused(struct mp_thread *self, int64_t change);

// About how much memory is in paused blocks and in the tables of serials. Neither the heap's size
// nor the ledger's shows it, but it counts against a memory limit.
uint64_t mp_scopes_hidden_size(void);
