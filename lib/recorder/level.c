#include "recorder/level.h"

#include "ledger/reading.h"
#include "recorder/timeline.h"

#define MARGIN_FOR_EACH_THREAD (32 * MP_KIB)
enum { MARGIN_DIVISOR = 32 };

// By how much a new peak must beat the old. Without that, threads would keep counting.
static int64_t margin_above(int64_t size, size_t threads) {
  return threads > 1 && size > 0
             ? (int64_t)mp_min((size_t)size / MARGIN_DIVISOR, threads * MARGIN_FOR_EACH_THREAD)
             : 0;
}

static void set_reserved(struct mp_thread *self, int64_t reserved) {
  MP_FETCH_ADD(self->level->reserved, reserved - MP_EXCHANGE(self->sheet->reserved, reserved));
}

// All threads together get half of the room below the threshold, or of the margin.
static int64_t grant(const struct mp_level *level) {
  const size_t threads = mp_threads_recording();
  const int64_t reserved = MP_LOAD(level->reserved), margin = margin_above(reserved, threads);
  const int64_t room = MP_LOAD(level->threshold) - reserved;
  return threads > 1 ? (int64_t)mp_min((size_t)(room > margin ? room : margin) / (2 * threads),
                                       MP_LARGEST_GRANT)
                     : MP_LARGEST_GRANT;
}

void mp_level_reserve(struct mp_thread *self, uint64_t key) {
  const int64_t net = self->sheet->net, moved = net - self->net_at_notice;
  set_reserved(self, net + grant(self->level));
  if (moved > -MP_LARGEST_GRANT && moved < MP_LARGEST_GRANT)
    return;
  self->net_at_notice = net;
  self->due |= key ? MP_DUE_TO_GROWTH : MP_DUE_TO_SHRINKING;
  mp_timeline_nominate(self->maker.ledger, &self->maker.ledger->timeline, key);
}

static void take_back_unused(const struct mp_thread *self) {
  size_t steps = SIZE_MAX;
  int64_t taken = 0;
  MP_FOR_EACH_SHEET(sheet, &self->maker.ledger->view, &self->maker.ledger->view.header->malloc,
                    &steps) {
    int64_t reserved = MP_ACQUIRE(sheet->reserved), net = MP_LOAD(sheet->net);
    if (sheet != self->sheet && reserved > net &&
        MP_COMPARE_EXCHANGE(sheet->reserved, reserved, net))
      taken += reserved - net;
  }
  if (taken)
    MP_FETCH_ADD(self->level->reserved, -taken);
}

static void raise_peak(struct mp_level *level, struct mp_heap_size heap, size_t threads) {
  int64_t peak = MP_LOAD(level->peak);
  if (threads == 1)
    MP_STORE(level->peak, heap.bytes);
  else
    do
      if (heap.bytes <= peak)
        return;
    while (!MP_COMPARE_EXCHANGE(level->peak, peak, heap.bytes));
  MP_STORE(level->threshold, heap.bytes + margin_above(heap.bytes, threads));
  MP_STORE(level->peak_time, heap.allocated_at);
}

void mp_level_count(struct mp_thread *self) {
  struct mp_level *level = self->level;
  const struct mp_ledger_view *view = &self->maker.ledger->view;
  const size_t threads = mp_threads_recording();
  size_t steps = SIZE_MAX;
  if (threads == 1) { // The other sheets are idle, and have nothing unused.
    const struct mp_sheet *sheet = self->sheet;
    const int64_t size = MP_LOAD(level->reserved) - MP_LOAD(sheet->reserved) + sheet->net;
    if (size > MP_LOAD(level->peak))
      raise_peak(level,
                 (struct mp_heap_size){.bytes = size,
                                       .allocated_at =
                                           mp_max(sheet->allocated_at,
                                                  MP_LOAD(self->maker.ledger->idle_allocated_at))},
                 1);
    return;
  }
  take_back_unused(self);
  struct mp_heap_size heap = mp_heap_size_now(view, &view->header->malloc, &steps);
  if (heap.bytes > MP_LOAD(level->peak)) {
    // A sum that was interrupted is of no moment at all. Two in a row are not.
    const struct mp_heap_size again = mp_heap_size_now(view, &view->header->malloc, &steps);
    raise_peak(level, again.bytes < heap.bytes ? again : heap, threads);
  } else if (MP_LOAD(level->threshold) == MP_LOAD(level->peak)) {
    MP_STORE(level->threshold, MP_LOAD(level->peak) + margin_above(MP_LOAD(level->peak), threads));
  }
}

void mp_level_give_back(struct mp_thread *self) {
  struct mp_ledger *ledger = self->maker.ledger;
  if (MP_LOAD(self->sheet->reserved) != self->sheet->net)
    set_reserved(self, self->sheet->net);
  if (self->sheet->allocated_at > MP_LOAD(ledger->idle_allocated_at))
    MP_STORE(ledger->idle_allocated_at, self->sheet->allocated_at);
  if (mp_threads_recording() <= 2)
    MP_STORE(self->level->threshold, MP_LOAD(self->level->peak));
}

uint64_t mp_level_now(const struct mp_ledger *ledger) {
  size_t steps = SIZE_MAX;
  return (uint64_t)mp_heap_size_now(&ledger->view, &ledger->view.header->malloc, &steps).bytes;
}
