// Adds up figures from a ledger, the memory in which a process records its allocations
// (ledger/layout.h), while the process's threads may still be writing them.
//
// The ledger has a *stack entry* for each call stack. The thread that made the entry counts in the
// entry's own *tally*, a set of counters (ledger/tally.h). Each other thread counts in an extra
// tally, called a *shard*. A ledger has one heap for malloc and one for each pool that the program
// reports. A *view* says where the ledger is mapped in the calling process.
//
// Invariant: whatever the ledger contains, these functions terminate and read only inside the view.
//            `*steps` is the caller's budget against cycles in a damaged ledger: each list node
//            uses up one step, and the rest of a list is skipped once none is left.
// Context:   calls no libc function; runs in signal handlers and in the tool.
#pragma once

#include "format/size_bins.h"
#include "ledger/layout.h"

// Adds the entry's own tally and all its shards to `sum`, which must be a whole struct mp_tally and
// not one of the shortened ones in a ledger. `peak` is the heap's peak so far, in bytes; see
// mp_tally_merge(). If `live_scan_number` is not 0, it also adds the lifetimes and accesses of
// unfreed blocks, as that live-block scan (recorder/live_block_scan.h) found them.
void mp_stack_entry_add_up(const struct mp_ledger_view *view, const struct mp_stack_entry *entry,
                           int64_t peak, uint32_t live_scan_number, struct mp_tally *sum,
                           size_t *steps);

// Returns the entry's live bytes. If a shard is removed meanwhile, the result may miss or repeat
// some bytes. mp_stack_entry_add_up() is slower, but retries in that case.
int64_t mp_stack_entry_live_bytes(const struct mp_ledger_view *view,
                                  const struct mp_stack_entry *entry, size_t *steps);

// Copies the entry's `depth` frames into `frames`. A frame that cannot be read becomes 0.
void mp_stack_entry_frames(const struct mp_ledger_view *view, mp_ref entry, size_t depth,
                           uint64_t *frames);

// Returns the innermost frame of an entry, or 0 if it has no frames. The entry must be in the
// calling process's own ledger, because this function does not check its bounds.
uint64_t mp_stack_entry_innermost_frame(const struct mp_ledger_view *view, mp_ref entry);

struct mp_heap_size {
  int64_t bytes;         // The requested size of the live blocks.
  uint64_t allocated_at; // Of the latest allocation, in milliseconds since start-up.
  // In bytes: what the allocator's size classes add to `bytes`, and how much this process has freed
  // of the blocks that it inherited at a fork.
  int64_t rounding, inherited_freed;
};

// Returns the size of one heap, by adding up the counters that each thread keeps for it.
struct mp_heap_size mp_heap_size_now(const struct mp_ledger_view *view,
                                     const struct mp_heap_totals *heap, size_t *steps);

// Returns the size of malloc's heap, including the blocks inherited at a fork.
struct mp_heap_size mp_heap_size_with_inherited(const struct mp_ledger_view *view, size_t *steps);

// Each of these inserts its last argument into a top-N list that is sorted by bytes, if it is large
// enough. The smallest item drops out. A `share` is one stack's live bytes at a `moment`, a point
// of the timeline. A `named` is the resident size of a file or a named mapping.
void mp_rank_share(struct memprof_moment *moment, struct memprof_share share);
void mp_rank_named(struct memprof_named largest[MP_NAMED_CAPACITY],
                   const struct memprof_named *named);
void mp_rank_thread(struct memprof_thread busiest[MP_BUSIEST_THREADS],
                    struct memprof_thread thread);

// Uses up one step. Returns false if none is left.
static inline bool mp_take_step(size_t *steps) { return *steps ? --*steps, true : false; }

// Returns NULL if `ref` is outside the ledger or not aligned to a cache line. An mp_ref is an
// offset in the ledger, counted in 8-byte words.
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

// Adds a tally's allocations to `sum` by their sizes. Adds nothing if those are unknown.
void mp_tally_add_sizes(const struct mp_ledger_view *view, const struct mp_tally *tally,
                        struct mp_size_counts *sum);

// The size histogram of all the entry's tallies.
struct mp_size_counts mp_stack_entry_sizes(const struct mp_ledger_view *view,
                                           const struct mp_stack_entry *entry, size_t *steps);
