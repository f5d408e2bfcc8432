// How scopes (<memprof/scope.h>) lie in the ledger.
//
// The process has one nesting of scopes, and each thread has another. Each nesting has a tree of
// *scope nodes*, one for each path of names that it has had open. A stack that allocates under a
// pair of nodes, the process's and the thread's, gets a stack entry for that pair: a *scoped
// entry*.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            use: one period from a scope's begin to its end. Its serial number is higher than
//            those of the nesting's earlier uses.
// Invariant: a node's `peak` only rises, so its value also identifies the moment of the peak.
// Ordering:  the lock of a nesting guards the figures of its nodes and cells. A snapshot does not
//            take it, and may see an operation half done.
#pragma once

#include "ledger/layout.h"

enum {
  MP_SCOPE_DEPTH_LIMIT = 32, // For each nesting. Every allocation updates each open scope.
  MP_SCOPE_NAME_SIZE = 1024, // With the terminator.
  // Ten times a suite of 100,000 tests. That many nodes take about 120 MiB.
  MP_SCOPE_NODE_LIMIT = 1 << 20,
  // That many take about 1.5 GiB, which leaves most of the ledger for the stacks themselves.
  MP_SCOPED_ENTRY_LIMIT = 1 << 22,
};

enum mp_scope_kind { MP_SCOPE_OF_PROCESS, MP_SCOPE_OF_THREAD, MP_SCOPE_KINDS };

struct mp_scope_node {
  struct mp_branching branching;
  uint64_t hash;
  mp_ref parent, older;
  uint16_t name_words; // The name follows this struct, padded with at least one zero.
  uint8_t depth;       // 1 without a parent.
  uint8_t is_open, was_paused, is_incomplete;
  uint64_t count;  // How often it was begun.
  uint64_t serial; // Of the latest use.
  int64_t live;    // The bytes that the latest use has allocated and not freed.
  int64_t peak;    // The highest `live` of any use.
  uint64_t peak_serial;
};

// What one scoped entry holds in one of the scopes around it. As in a tally, the figures at the
// peak are copied lazily: they are valid if the node's peak is still `peak_seen`.
struct mp_scope_cell {
  mp_ref node;
  uint64_t serial; // The use that `live` is about.
  struct mp_scope_amount {
    int64_t bytes, blocks;
  } live, at_peak;
  int64_t peak_seen;
};

// The part of a scoped entry that other entries lack.
struct mp_scoped_entry {
  mp_ref unscoped; // The same stack's entry outside any scope, which has the access histogram.
  uint8_t depths[MP_SCOPE_KINDS];
  struct mp_scope_membership {
    struct mp_nesting *nesting; // Only the process itself may follow this pointer.
    // The use that allocated the entry's live blocks, other than those in the nesting's table.
    uint64_t serial;
    uint64_t live_records;
  } memberships[MP_SCOPE_KINDS];
  struct mp_scope_cell cells[]; // The process's scopes and then the thread's, outermost first.
};

// Returns how many cells the scoped entry at an untrusted `ref` has, or 0 unless all are mapped.
static inline size_t mp_scoped_cell_count(const struct mp_ledger_view *view, mp_ref ref) {
  const struct mp_scoped_entry *scoped = mp_ledger_check(view, ref, sizeof *scoped);
  size_t count = 0;
  for (size_t kind = 0; scoped && kind < MP_SCOPE_KINDS; kind++)
    count += mp_min(MP_LOAD(scoped->depths[kind]), MP_SCOPE_DEPTH_LIMIT);
  return mp_ledger_check(view, ref, sizeof *scoped + count * sizeof *scoped->cells) ? count : 0;
}

// What the cell's entry held when the node's scope was at its peak.
static inline struct mp_scope_amount mp_scope_cell_at_peak(const struct mp_scope_cell *cell,
                                                           const struct mp_scope_node *node) {
  return MP_ACQUIRE(cell->peak_seen) == MP_LOAD(node->peak)    ? cell->at_peak
         : MP_LOAD(cell->serial) == MP_LOAD(node->peak_serial) ? cell->live
                                                               : (struct mp_scope_amount){0, 0};
}
