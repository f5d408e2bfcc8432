// The size of the heap and its peak.
//
// Each thread keeps a signed balance and publishes it when it reaches 64 KiB. A peak ends at a
// release, so that is where a thread compares "published plus my balance" with the peak.
//
// Invariant: with one thread the peak is exact. With more, the moment chosen as the peak is within
//            64 KiB for each thread of the true one. `peak` only rises, so it also names the
//            moment.
// Ordering:  none between these words; a site that sees a new peak late errs by one operation.
#pragma once

#include "recorder/thread.h"

#define MP_BALANCE_LIMIT ((int64_t)(64 * MP_KIB))

struct mp_level {
  int64_t published;
  int64_t peak;
  int64_t threshold; // What counts as a new peak. Above it if threads would fight over this line.
  uint64_t peak_time;
} __attribute__((aligned(MP_CACHE_LINE)));

MP_SHARED struct mp_level mp_level;

void mp_level_raise_peak(const struct mp_thread *self, int64_t size);
void mp_level_publish(struct mp_thread *self);
void mp_level_note_thread_end(void);

// With every thread's balance, so it takes time in proportion to their number.
uint64_t mp_level_now(void);

// Call before the site's live figures change.
MP_INLINE void mp_level_settle(struct mp_site *site) {
  int64_t peak = MP_LOAD(mp_level.peak);
  if (MP_UNLIKELY(site->peak_seen != peak)) {
    site->peak_bytes = site->live_bytes;
    site->peak_blocks = site->live_blocks;
    site->peak_seen = peak;
  }
}

MP_INLINE void mp_level_check_peak(const struct mp_thread *self) {
  int64_t size = MP_LOAD(mp_level.published) + self->balance;
  if (MP_UNLIKELY(size > MP_LOAD(mp_level.threshold)))
    mp_level_raise_peak(self, size);
}
