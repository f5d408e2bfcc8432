// This process's ledger, as its writer has it: memory, and the lists that anyone may add to.
//
// A forked child does not inherit the ledger's memory, and opens one of its own.
//
// Invariant: what it hands out is zeroed, and is never moved or given back.
// Ordering:  a granule is stored in the view, with release, before anything in it is handed out.
// Context:   runs inside malloc, with no lock. Growing takes only memory calls.
#pragma once

#include "ledger/layout.h"

enum {
  MP_ENTRY_ROOT_BITS = 17,
  MP_CHUNK_ROOT_BITS = 16,
  MP_FRAME_ROOT_BITS = 14,
  MP_NOMINEES = 256
};

// What one thread has taken and not yet used. All zeros is empty.
struct mp_ledger_stock {
  size_t next, end;
};

// What the writer of a book's timeline keeps. All zeros is ready.
struct mp_timeline {
  uint32_t is_busy, extras_taken;
  uint64_t due, last_size;
  mp_ref next_entry, largest[MEMPROF_MOMENT_STACKS], nominees[MP_NOMINEES];
};

struct mp_ledger {
  // A block's record names its row by a key: this plus the row's reference. Keys from before a
  // fork are lower, and their blocks are not counted.
  uint64_t first_key;
  bool is_shared, has_recorded, has_last_live_scan;
  size_t used;
  size_t workspace; // What a snapshot needs, besides that for rows.
  const struct mp_module *last_listed;
  mp_ref last_resort;                // The row for blocks whose own there is no room for.
  struct mp_ledger_stock last_stock; // Set aside for that.
  bool is_last_stock_taken;
  bool is_name_whole[MP_THREAD_NAME_CAPACITY]; // Set with release, and read with acquire.
  uint64_t idle_allocated_at;                  // The latest allocation by a state that is now idle.
  struct mp_ledger_stock live_scan_stock;
  uint32_t thread_totals_count;
  struct mp_timeline timeline;
  struct mp_ledger_view view;
  mp_ref frame_roots[1 << MP_FRAME_ROOT_BITS];
  mp_ref chunk_roots[1 << MP_CHUNK_ROOT_BITS];
  mp_ref entry_roots[1 << MP_ENTRY_ROOT_BITS];
};

// `shared` is the first granule of a file of MP_LEDGER_CAPACITY, or NULL for private memory.
// `parent` may be NULL. Returns NULL when out of memory.
struct mp_ledger *mp_ledger_open(void *shared, const struct mp_ledger *parent,
                                 enum mp_counting counting);

// In a forked child, gives an operation that the fork interrupted zeros in place of the parent's.
void mp_ledger_give_stand_in(struct mp_ledger *ledger);

// Whether a child can tell that it is one. If not, it must inherit the ledger.
MP_SHARED bool mp_forks_are_noticed;

// `size` is under a granule, and `alignment` from a word to a cache line. 0 when out of memory.
mp_ref mp_ledger_take(struct mp_ledger *ledger, struct mp_ledger_stock *stock, size_t size,
                      size_t alignment);

// The row's annex, made if need be. NULL when out of memory.
struct mp_extras *mp_extras_of(struct mp_ledger *ledger, struct mp_ledger_stock *stock,
                               struct mp_stack_entry *entry);

// Lists the segments of the modules that have been registered since the last call.
void mp_ledger_list_modules(struct mp_ledger *ledger, struct mp_ledger_stock *stock);

// The number for a name of up to MP_THREAD_NAME_SIZE bytes, padded with zeros.
uint16_t mp_ledger_name_thread(struct mp_ledger *ledger, const char *name);

// For what could not be recorded for lack of memory.
void mp_ledger_note_loss(struct mp_ledger *ledger, uint64_t size, uint64_t weight);

// Puts `ref` in front of the list, with `older` as its link.
static inline void mp_ledger_push(mp_ref *newest, mp_ref *older, mp_ref ref) {
  mp_ref expected = MP_ACQUIRE(*newest);
  do
    MP_STORE(*older, expected);
  while (!MP_COMPARE_EXCHANGE(*newest, expected, ref));
}
