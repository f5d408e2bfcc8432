// Reads figures that are spread over several objects of a ledger, such as a stack's total over all
// threads, while those threads may be writing.
//
// Invariant: whatever the ledger contains, these functions terminate and read only inside the view.
//            Each list node visited uses up one of `*steps`, and a list is cut short at zero.
// Context:   freestanding; runs in signal handlers and in the tool.
#pragma once

#include "ledger/layout.h"

// Adds the entry's own tally and all its shards to `sum`, which must be a full-sized tally. If
// `live_scan_number` is not 0, it also adds the results of that live-block scan.
void mp_stack_entry_add_up(const struct mp_ledger_view *view, const struct mp_stack_entry *entry,
                           int64_t peak, uint32_t live_scan_number, struct mp_tally *sum,
                           size_t *steps);

// Returns the entry's live bytes. It does not retry if a shard is removed meanwhile.
int64_t mp_stack_entry_live_bytes(const struct mp_ledger_view *view,
                                  const struct mp_stack_entry *entry, size_t *steps);

// Copies the entry's `depth` frames into `frames`. A frame that cannot be read becomes 0.
void mp_stack_entry_frames(const struct mp_ledger_view *view, mp_ref entry, size_t depth,
                           uint64_t *frames);

// Returns the innermost frame of an entry that this process has made, or 0 if it has no frames.
uint64_t mp_stack_entry_innermost_frame(const struct mp_ledger_view *view, mp_ref entry);

struct mp_heap_size {
  int64_t bytes;
  uint64_t allocated_at; // The time of the latest allocation.
  int64_t rounding, inherited_freed;
};

// Adds up the thread totals of one heap.
struct mp_heap_size mp_heap_size_now(const struct mp_ledger_view *view,
                                     const struct mp_heap_totals *heap, size_t *steps);

// Returns the size of malloc's heap, including the blocks inherited at a fork.
struct mp_heap_size mp_heap_size_with_inherited(const struct mp_ledger_view *view, size_t *steps);

// Each of these inserts its last argument into a top-N list that is sorted by bytes, if it is large
// enough. The smallest item drops out.
void mp_rank_share(struct memprof_moment *moment, struct memprof_share share);
void mp_rank_named(struct memprof_named largest[MP_NAMED_CAPACITY],
                   const struct memprof_named *named);
void mp_rank_thread(struct memprof_thread busiest[MP_BUSIEST_THREADS],
                    struct memprof_thread thread);

// Uses up one step. Returns false if none is left.
static inline bool mp_take_step(size_t *steps) { return *steps ? --*steps, true : false; }

static inline struct mp_thread_totals *mp_thread_totals_at(const struct mp_ledger_view *view,
                                                           mp_ref ref) {
  return ref % (MP_CACHE_LINE / sizeof(uint64_t)) ? NULL
                                                  : (struct mp_thread_totals *)mp_ledger_check(
                                                        view, ref, sizeof(struct mp_thread_totals));
}

#define MP_FOR_EACH_THREAD_TOTALS(totals, view, heap, steps)                                       \
  for (struct mp_thread_totals *totals =                                                           \
           mp_thread_totals_at(view, MP_ACQUIRE((heap)->newest_thread_totals));                    \
       (totals) && mp_take_step(steps);                                                            \
       (totals) = mp_thread_totals_at(view, MP_LOAD((totals)->older)))
