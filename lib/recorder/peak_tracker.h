// The size of the heap and its peak.
//
// Each thread keeps its net bytes, and reserves somewhat more from a shared sum. So that sum is
// never below the heap's size. A peak ends at a release, so that is where a thread compares the
// sum with the peak. If it is above, the thread adds up everyone's net bytes and takes back what
// they have reserved and not used.
//
// Invariant: with one thread the peak is exact. With more, the moment chosen is within 1/32 of the
//            true peak, and within 32 KiB for each thread. `peak` only rises, so it also names the
//            moment.
// Ordering:  none between these words; a tally that sees a new peak late errs by one operation.
//            A sheet's `reserved` is changed by exchange, and the sum by the same amount.
#pragma once

#include "recorder/thread.h"

#define MP_LARGEST_GRANT ((int64_t)(64 * MP_KIB))

// `key` is that of a block that has just been allocated, or 0.
void mp_peak_reserve(struct mp_thread *self, uint64_t key);
void mp_peak_recount(struct mp_thread *self);

// When a state goes idle.
void mp_peak_unreserve(struct mp_thread *self);

// It takes time in proportion to the number of threads.
uint64_t mp_current_heap_size(const struct mp_ledger *ledger);

MP_INLINE void mp_peak_note_allocation(struct mp_thread *self, uint64_t bytes, uint64_t key) {
  struct mp_thread_totals *totals = self->totals;
  const int64_t net = totals->net + (int64_t)bytes;
  MP_STORE(totals->net, net);
  if (MP_UNLIKELY(net > MP_LOAD(totals->reserved)))
    mp_peak_reserve(self, key);
}

// Call before a tally's live figures fall.
MP_INLINE void mp_peak_note_free(struct mp_thread *self, uint64_t bytes) {
  struct mp_thread_totals *totals = self->totals;
  const int64_t unused = MP_LOAD(totals->reserved) - totals->net;
  if (MP_UNLIKELY(MP_LOAD(self->peak_tracker->reserved) - unused >
                  MP_LOAD(self->peak_tracker->threshold)))
    mp_peak_recount(self);
  MP_STORE(totals->net, totals->net - (int64_t)bytes);
  if (MP_UNLIKELY(unused + (int64_t)bytes > 2 * MP_LARGEST_GRANT))
    mp_peak_reserve(self, 0);
}
