#include "recorder/peak_tracker.h"

#include "ledger/reading.h"
#include "recorder/recorder.h"
#include "recorder/timeline.h"

#define MARGIN_FOR_EACH_THREAD (32 * MP_KIB)
enum { MARGIN_DIVISOR = 32 };

// By how much a new peak must exceed the old. Without a margin, threads would recount constantly.
static int64_t margin_above(int64_t size, size_t threads) {
  return threads > 1 && size > 0
             ? (int64_t)mp_min((size_t)size / MARGIN_DIVISOR, threads * MARGIN_FOR_EACH_THREAD)
             : 0;
}

static void set_reserved(struct mp_thread *self, int64_t reserved) {
  MP_FETCH_ADD(self->peak_tracker->reserved,
               reserved - MP_EXCHANGE(self->totals->reserved, reserved));
}

// The extra bytes to reserve. All threads together get half of the room below the threshold, or
// half of the margin if that is more.
static int64_t grant(const struct mp_peak_tracker *peak_tracker) {
  const size_t threads = mp_threads_recording();
  const int64_t reserved = MP_LOAD(peak_tracker->reserved),
                margin = margin_above(reserved, threads);
  const int64_t room = MP_LOAD(peak_tracker->threshold) - reserved;
  return threads > 1 ? (int64_t)mp_min((size_t)(room > margin ? room : margin) / (2 * threads),
                                       MP_LARGEST_GRANT)
                     : MP_LARGEST_GRANT;
}

void mp_peak_reserve(struct mp_thread *self, uint64_t key) {
  const int64_t net = self->totals->net, moved = net - self->net_at_notice;
  set_reserved(self, net + grant(self->peak_tracker));
  if (moved > -MP_LARGEST_GRANT && moved < MP_LARGEST_GRANT)
    return;
  self->net_at_notice = net;
  self->due |= key ? MP_DUE_TO_GROWTH : MP_DUE_TO_SHRINKING;
  mp_timeline_nominate(self->maker.ledger, &self->maker.ledger->timeline, key);
}

static void take_back_unused(const struct mp_thread *self) {
  size_t steps = SIZE_MAX;
  int64_t taken = 0;
  MP_FOR_EACH_THREAD_TOTALS(totals, &self->maker.ledger->view,
                            &self->maker.ledger->view.header->malloc, &steps) {
    int64_t reserved = MP_ACQUIRE(totals->reserved), net = MP_LOAD(totals->net);
    if (totals != self->totals && reserved > net &&
        MP_COMPARE_EXCHANGE(totals->reserved, reserved, net))
      taken += reserved - net;
  }
  if (taken)
    MP_FETCH_ADD(self->peak_tracker->reserved, -taken);
}

static void raise_peak(struct mp_peak_tracker *peak_tracker, struct mp_heap_size heap,
                       size_t threads) {
  int64_t peak = MP_LOAD(peak_tracker->peak);
  if (threads == 1)
    MP_STORE(peak_tracker->peak, heap.bytes);
  else
    do
      if (heap.bytes <= peak)
        return;
    while (!MP_COMPARE_EXCHANGE(peak_tracker->peak, peak, heap.bytes));
  MP_STORE(peak_tracker->threshold, heap.bytes + margin_above(heap.bytes, threads));
  MP_STORE(peak_tracker->peak_time, heap.allocated_at);
}

static void recount(struct mp_thread *self) {
  struct mp_peak_tracker *peak_tracker = self->peak_tracker;
  const struct mp_ledger_view *view = &self->maker.ledger->view;
  const size_t threads = mp_threads_recording();
  size_t steps = SIZE_MAX;
  if (threads == 1) { // The other thread states are idle, and have no unused reservation.
    const struct mp_thread_totals *totals = self->totals;
    const int64_t size = MP_LOAD(peak_tracker->reserved) - MP_LOAD(totals->reserved) + totals->net;
    if (size > MP_LOAD(peak_tracker->peak))
      raise_peak(peak_tracker,
                 (struct mp_heap_size){.bytes = size,
                                       .allocated_at =
                                           mp_max(totals->allocated_at,
                                                  MP_LOAD(self->maker.ledger->idle_allocated_at))},
                 1);
    return;
  }
  take_back_unused(self);
  struct mp_heap_size heap = mp_heap_size_now(view, &view->header->malloc, &steps);
  if (heap.bytes > MP_LOAD(peak_tracker->peak)) {
    // If we were preempted while adding, the sum mixes different moments. So take the lower of two.
    const struct mp_heap_size again = mp_heap_size_now(view, &view->header->malloc, &steps);
    raise_peak(peak_tracker, again.bytes < heap.bytes ? again : heap, threads);
  } else if (MP_LOAD(peak_tracker->threshold) == MP_LOAD(peak_tracker->peak)) {
    MP_STORE(peak_tracker->threshold,
             MP_LOAD(peak_tracker->peak) + margin_above(MP_LOAD(peak_tracker->peak), threads));
  }
}

// Has mp_peak_note_free() take its slow path once the thread's net bytes, less `pending`, have
// fallen by `distance`. Enlarging the reservation does that with no further test on the fast path.
static void watch_fall(struct mp_thread *self, int64_t pending, uint64_t distance) {
  if (distance && distance < MP_LARGEST_GRANT && pending < MP_LARGEST_GRANT)
    set_reserved(self, self->totals->net - pending + 2 * MP_LARGEST_GRANT - (int64_t)distance);
}

void mp_peak_recount(struct mp_thread *self, uintptr_t address, uint64_t bytes, uint64_t key) {
  const int64_t before = MP_LOAD(self->peak_tracker->peak);
  recount(self);
  if (mp_recorder_settings.on_fall && MP_LOAD(self->peak_tracker->peak) > before)
    watch_fall(
        self, (int64_t)bytes,
        mp_recorder_settings.on_fall(self, (struct mp_freed_block){address, bytes, key}, true));
}

void mp_peak_note_fall(struct mp_thread *self, uintptr_t address, uint64_t bytes, uint64_t key) {
  const uint64_t distance =
      mp_recorder_settings.on_fall
          ? mp_recorder_settings.on_fall(self, (struct mp_freed_block){address, bytes, key}, false)
          : 0;
  MP_STORE(self->totals->net, self->totals->net - (int64_t)bytes);
  mp_peak_reserve(self, 0);
  watch_fall(self, 0, distance);
}

void mp_peak_before_shrinking(struct mp_thread *self, struct mp_freed_block block) {
  if (mp_recorder_settings.on_fall) {
    const struct mp_range transit = mp_thread_transit;
    mp_note_transit(MP_NO_TRANSIT); // The block is still in its place.
    recount(self);
    mp_recorder_settings.on_fall(self, block, false);
    mp_note_transit(transit);
  }
}

void mp_peak_unreserve(struct mp_thread *self) {
  struct mp_ledger *ledger = self->maker.ledger;
  if (MP_LOAD(self->totals->reserved) != self->totals->net)
    set_reserved(self, self->totals->net);
  if (self->totals->allocated_at > MP_LOAD(ledger->idle_allocated_at))
    MP_STORE(ledger->idle_allocated_at, self->totals->allocated_at);
  if (mp_threads_recording() <= 2)
    MP_STORE(self->peak_tracker->threshold, MP_LOAD(self->peak_tracker->peak));
}

uint64_t mp_current_heap_size(const struct mp_ledger *ledger) {
  size_t steps = SIZE_MAX;
  return (uint64_t)mp_heap_size_now(&ledger->view, &ledger->view.header->malloc, &steps).bytes;
}
