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
void mp_level_reserve(struct mp_thread *self, uint64_t key);
void mp_level_count(struct mp_thread *self);

// When a state goes idle.
void mp_level_give_back(struct mp_thread *self);

// It takes time in proportion to the number of threads.
uint64_t mp_level_now(const struct mp_ledger *ledger);

MP_INLINE void mp_level_rise(struct mp_thread *self, uint64_t bytes, uint64_t key) {
  struct mp_sheet *sheet = self->sheet;
  const int64_t net = sheet->net + (int64_t)bytes;
  MP_STORE(sheet->net, net);
  if (MP_UNLIKELY(net > MP_LOAD(sheet->reserved)))
    mp_level_reserve(self, key);
}

// Call before a tally's live figures fall.
MP_INLINE void mp_level_fall(struct mp_thread *self, uint64_t bytes) {
  struct mp_sheet *sheet = self->sheet;
  const int64_t unused = MP_LOAD(sheet->reserved) - sheet->net;
  if (MP_UNLIKELY(MP_LOAD(self->level->reserved) - unused > MP_LOAD(self->level->threshold)))
    mp_level_count(self);
  MP_STORE(sheet->net, sheet->net - (int64_t)bytes);
  if (MP_UNLIKELY(unused + (int64_t)bytes > 2 * MP_LARGEST_GRANT))
    mp_level_reserve(self, 0);
}
