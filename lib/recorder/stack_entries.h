// Finds or makes the ledger's stack entry for a call stack and a thread name.
//
// Entries are found in a hash trie, and compared by hash alone: 81 bits of it, and more as the trie
// deepens. With two million stacks, a collision happens in about one of 10^12 runs. The outer
// frames are stored in stack chunks, which stacks share.
//
// Once there are `stack_limit` stacks, a new stack keeps only its innermost frames. Once the count
// is 25% over that limit, a new stack keeps no frames.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
// Ordering:  an entry is filled, then published with a release exchange that readers acquire. A
//            thread that loses the race leaves an unused entry behind.
// Context:   runs inside malloc, with no lock.
#pragma once

#include "recorder/ledger.h"
#include "unwind/walk.h"

// The chunks of the last entry that a thread made. The next stack often shares them.
struct mp_last_chunks {
  size_t count;
  struct mp_known_chunk {
    uint64_t frames[MP_CHUNK_FRAMES], hash;
    mp_ref ref;
  } chunks[MP_DEPTH_LIMIT / MP_CHUNK_FRAMES]; // The outermost comes first.
};

// What a thread, or the writer of a pool, needs to add to the ledger.
struct mp_entry_maker {
  struct mp_ledger *ledger;
  struct mp_ledger_buffer buffer;
  // The thread totals, which also identify the owner of new entries.
  mp_ref totals;
  uint16_t thread_name;
  mp_ref spare_sizes;          // A list of unused size histograms.
  mp_ref pool;                 // The pool's heap totals, or 0 for malloc's.
  struct mp_last_chunks *last; // May be NULL.
};

// When out of memory, returns the one entry that all further stacks of malloc share. Returns 0
// instead for a pool, and while another thread is making that entry.
mp_ref mp_stack_entry_for(struct mp_entry_maker *maker, const struct mp_trace *trace,
                          size_t stack_limit);

// Returns the entry that the stack and thread name of the entry `unscoped` have inside scopes, or 0
// if there is none. `nodes` identifies the scopes; see ledger/scope_layout.h.
mp_ref mp_scoped_entry_find(struct mp_ledger *ledger, mp_ref unscoped, uint64_t nodes);

// Makes that entry, with `scoped` as its mp_scoped_entry. Returns 0 when out of memory.
mp_ref mp_scoped_entry_add(struct mp_entry_maker *maker, mp_ref unscoped, uint64_t nodes,
                           mp_ref scoped);
