// Reads the parts of a ledger that are spread over several places, while threads may be writing.
//
// Invariant: it reads only inside the view, and ends, whatever the ledger holds. Each step over a
//            list is taken from `*steps`, and a list is cut short when those run out.
// Context:   freestanding; runs in signal handlers and in the tool.
#pragma once

#include "ledger/layout.h"

// Adds all of the row's tallies to `sum`, which is whole, and with `live_scan_number` its survey.
void mp_stack_entry_add_up(const struct mp_ledger_view *view, const struct mp_stack_entry *entry,
                           int64_t peak, uint32_t live_scan_number, struct mp_tally *sum,
                           size_t *steps);

// The same for one figure, with no second try.
int64_t mp_stack_entry_live_bytes(const struct mp_ledger_view *view,
                                  const struct mp_stack_entry *entry, size_t *steps);

// Fills in `depth` frames, which is the row's. Those that cannot be found are 0.
void mp_stack_entry_frames(const struct mp_ledger_view *view, mp_ref entry, size_t depth,
                           uint64_t *frames);

// For a row that this process made.
uint64_t mp_stack_entry_innermost_frame(const struct mp_ledger_view *view, mp_ref entry);

struct mp_heap_size {
  int64_t bytes;
  uint64_t allocated_at; // The time of the latest allocation.
  int64_t rounding, inherited_freed;
};

struct mp_heap_size mp_heap_size_now(const struct mp_ledger_view *view,
                                     const struct mp_heap_totals *heap, size_t *steps);

// Of all that is live in malloc's heap, with the blocks from before a fork.
struct mp_heap_size mp_heap_size_with_inherited(const struct mp_ledger_view *view, size_t *steps);

// Put their argument in its place among the largest, if it has one.
void mp_rank_share(struct memprof_moment *moment, struct memprof_share share);
void mp_rank_named(struct memprof_named largest[MP_NAMED_CAPACITY],
                   const struct memprof_named *named);
void mp_rank_thread(struct memprof_thread busiest[MP_BUSIEST_THREADS],
                    struct memprof_thread thread);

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
