#include "recorder/level.h"

#include "recorder/timeline.h"

// With several threads, a new peak must beat the old by this fraction of it.
enum { PEAK_MARGIN_DIVISOR = 1024 };

struct mp_level mp_level;

void mp_level_raise_peak(const struct mp_thread *self, int64_t size) {
  int64_t margin = 0;
  if (mp_threads_are_many()) {
    int64_t peak = MP_LOAD(mp_level.peak);
    do
      if (size <= peak)
        return;
    while (!MP_COMPARE_EXCHANGE(mp_level.peak, peak, size));
    margin = (int64_t)mp_min((size_t)size / PEAK_MARGIN_DIVISOR, MP_BALANCE_LIMIT);
  } else {
    MP_STORE(mp_level.peak, size);
  }
  MP_STORE(mp_level.threshold, size + margin);
  MP_STORE(mp_level.peak_time, self->last_allocation_time);
}

void mp_level_publish(struct mp_thread *self) {
  int64_t balance = self->balance;
  if (!balance)
    return;
  if (balance > 0)
    mp_level_check_peak(self);
  MP_STORE(self->balance, 0);
  int64_t size = MP_FETCH_ADD(mp_level.published, balance) + balance;
  size = size < 0 ? 0 : size;
  mp_timeline_note_size((uint64_t)size, self->clock.now);
  if (balance > 0)
    mp_recorder_settings.on_growth((uint64_t)size);
}

void mp_level_note_thread_end(void) { MP_STORE(mp_level.threshold, MP_LOAD(mp_level.peak)); }

uint64_t mp_level_now(void) {
  int64_t size = MP_LOAD(mp_level.published);
  for (const struct mp_thread *thread = mp_threads_newest(); thread; thread = thread->older)
    if (MP_LOAD(thread->identity) >= mp_first_identity)
      size += MP_LOAD(thread->balance);
  return size < 0 ? 0 : (uint64_t)size;
}
