// Tracks the heap's size and its peak, without writing a shared word in each malloc or free.
//
// Each thread counts its own net bytes, and reserves somewhat more than that in a shared sum. So
// the sum is an upper bound on the heap's size. A peak can only end at a free, so each free
// compares the sum with the peak. If the sum is higher, the thread recounts: it adds up all
// threads' net bytes, and cancels their unused reservations.
//
// Terms:     tally: one thread's counters for one call stack (ledger/tally.h).
//            thread state: one thread's private data for recording (recorder/thread.h).
//            stack entry: the ledger's record for one call stack (recorder/stack_entries.h).
// Invariant: with one thread the peak is exact. With more, the recorded peak may be too low, by at
//            most 1/32 of the true peak and by at most 32 KiB times the number of threads. `peak`
//            only rises, so its value also identifies the moment of the peak.
// Ordering:  none between these words. A tally that sees a new peak late is off by one operation. A
//            thread's `reserved` is changed by an exchange, and the shared sum by the same amount.
#pragma once

#include "recorder/thread.h"

// The most that a thread reserves beyond its net bytes.
#define MP_LARGEST_GRANT ((int64_t)(64 * MP_KIB))

// Renews this thread's reservation. `key` is that of the block just allocated, or 0 after a free.
void mp_peak_reserve(struct mp_thread *self, uint64_t key);
// The slow paths of mp_peak_note_free(). The first computes the heap's size, and raises the peak if
// the size is higher. The second counts the free, and renews the reservation.
void mp_peak_recount(struct mp_thread *self, uintptr_t address, uint64_t bytes, uint64_t key);
void mp_peak_note_fall(struct mp_thread *self, uintptr_t address, uint64_t bytes, uint64_t key);

// Call inside the recorder before realloc shrinks a large block, which may end a peak.
void mp_peak_before_shrinking(struct mp_thread *self, struct mp_freed_block block);

// Cancels the unused reservation of a thread state that becomes idle.
void mp_peak_unreserve(struct mp_thread *self);

// Takes time in proportion to the number of threads.
uint64_t mp_current_heap_size(const struct mp_ledger *ledger);

// Adds a new block's bytes. `key` names its stack entry.
MP_INLINE void mp_peak_note_allocation(struct mp_thread *self, uint64_t bytes, uint64_t key) {
  struct mp_thread_totals *totals = self->totals;
  const int64_t net = totals->net + (int64_t)bytes;
  MP_STORE(totals->net, net);
  if (MP_UNLIKELY(net > MP_LOAD(totals->reserved)))
    mp_peak_reserve(self, key);
}

// Call before a tally's live figures fall.
MP_INLINE void mp_peak_note_free(struct mp_thread *self, uintptr_t address, uint64_t bytes,
                                 uint64_t key) {
  struct mp_thread_totals *totals = self->totals;
  const int64_t unused = MP_LOAD(totals->reserved) - totals->net;
  if (MP_UNLIKELY(MP_LOAD(self->peak_tracker->reserved) - unused >
                  MP_LOAD(self->peak_tracker->threshold)))
    mp_peak_recount(self, address, bytes, key);
  if (MP_UNLIKELY(unused + (int64_t)bytes > 2 * MP_LARGEST_GRANT))
    mp_peak_note_fall(self, address, bytes, key);
  else
    MP_STORE(totals->net, totals->net - (int64_t)bytes);
}
