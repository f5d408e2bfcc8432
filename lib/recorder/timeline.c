#include "recorder/timeline.h"

#include "ledger/reading.h"

enum {
  LEAST_SPACING = 4,          // Milliseconds.
  STEPS_PER_MILLISECOND = 64, // Of spacing, which keeps the moments near 1% of the run.
  STEPS_PER_MOMENT = 2048,
  MOMENTS_PER_RUN = 100,    // The spacing is at least this fraction of the run so far.
  EXTRA_MOMENTS = 2,        // Between two regular ones.
  LARGE_CHANGE_DIVISOR = 8, // Of the peak.
};
#define LEAST_LARGE_CHANGE (256 * MP_KIB)

void mp_timeline_nominate(const struct mp_ledger *ledger, struct mp_timeline *timeline,
                          uint64_t key) {
  if (key > ledger->first_key)
    MP_STORE(timeline->nominees[(key * MP_HASH_MULTIPLIER >> 48) % MP_NOMINEES],
             (mp_ref)(key - ledger->first_key));
}

// Until the moment is done, its shares name rows by reference. Returns the row's live bytes.
static uint64_t weigh(const struct mp_ledger *ledger, mp_ref ref, struct memprof_moment *moment,
                      size_t *steps) {
  if (!ref || !mp_take_step(steps))
    return 0;
  const int64_t bytes = mp_row_live_bytes(&ledger->view, mp_ledger_at(&ledger->view, ref), steps);
  if (bytes <= 0 || !*steps)
    return 0;
  bool is_new = (uint64_t)bytes > moment->largest[MEMPROF_MOMENT_STACKS - 1].bytes;
  for (size_t place = 0; is_new && place < MEMPROF_MOMENT_STACKS; place++)
    is_new = moment->largest[place].stack_id != ref;
  if (is_new)
    mp_rank_share(moment, (struct memprof_share){ref, (uint64_t)bytes});
  return (uint64_t)bytes;
}

// Returns the steps that it took.
static size_t measure(const struct mp_ledger *ledger, const struct mp_book *book,
                      struct mp_timeline *timeline, struct memprof_moment *moment) {
  size_t steps = STEPS_PER_MOMENT;
  for (size_t place = 0; place < MEMPROF_MOMENT_STACKS; place++)
    weigh(ledger, timeline->largest[place], moment, &steps);
  for (size_t place = 0; place < MP_NOMINEES; place++)
    if (MP_LOAD(timeline->nominees[place]))
      weigh(ledger, MP_EXCHANGE(timeline->nominees[place], 0), moment, &steps);

  const bool is_from_newest = !timeline->next_row;
  uint64_t sum = 0, shown = 0;
  if (is_from_newest)
    timeline->next_row = MP_ACQUIRE(book->newest_row);
  while (timeline->next_row && steps) {
    sum += weigh(ledger, timeline->next_row, moment, &steps);
    timeline->next_row =
        ((const struct mp_row *)mp_ledger_at(&ledger->view, timeline->next_row))->older;
  }
  for (size_t place = 0; place < MEMPROF_MOMENT_STACKS; place++) {
    struct memprof_share *share = &moment->largest[place];
    timeline->largest[place] = (mp_ref)share->stack_id;
    if (share->bytes)
      share->stack_id =
          ((const struct mp_row *)mp_ledger_at(&ledger->view, (mp_ref)share->stack_id))->number;
    shown += share->bytes;
  }
  if (!is_from_newest || !steps)
    sum = (uint64_t)mp_heap_size_now(&ledger->view, book, &(size_t){SIZE_MAX}).bytes;
  moment->heap_size = mp_max(sum, shown);
  return STEPS_PER_MOMENT - steps;
}

static void thin_out(struct mp_book *book, uint64_t now) {
  struct memprof_moment *kept = book->moments;
  uint64_t stretch = now / (MP_TIMELINE_CAPACITY / 2) + 1;
  uint32_t count = 1;
  for (size_t index = 1; index < MP_TIMELINE_CAPACITY; index++) {
    if (kept[index].time / stretch != kept[count - 1].time / stretch)
      kept[count++] = kept[index];
    else if (kept[index].heap_size > kept[count - 1].heap_size)
      kept[count - 1] = kept[index];
  }
  MP_STORE(book->moment_count, count);
}

static bool has_changed_much(const struct mp_book *book, const struct mp_timeline *timeline,
                             uint64_t heap_size) {
  uint64_t last = MP_LOAD(timeline->last_size);
  uint64_t change = mp_max(heap_size, last) - mp_min(heap_size, last);
  return MP_LOAD(timeline->extras_taken) < EXTRA_MOMENTS && change >= LEAST_LARGE_CHANGE &&
         change >= mp_max((uint64_t)MP_LOAD(book->level.peak), last) / LARGE_CHANGE_DIVISOR;
}

void mp_timeline_note(struct mp_ledger *ledger, struct mp_book *book, struct mp_timeline *timeline,
                      uint64_t now, uint64_t heap_size, mp_resident_reader *read_resident_size) {
  const bool is_regular = now >= MP_LOAD(timeline->due);
  if ((!is_regular && !has_changed_much(book, timeline, heap_size)) ||
      MP_EXCHANGE(timeline->is_busy, true))
    return;
  if (book->moment_count) // Another thread's clock may be a little ahead.
    now = mp_max(now, book->moments[book->moment_count - 1].time);
  if (book->moment_count == MP_TIMELINE_CAPACITY)
    thin_out(book, now);
  struct memprof_moment *moment = &book->moments[book->moment_count];
  *moment = (struct memprof_moment){.time = now,
                                    .resident_size = read_resident_size ? read_resident_size() : 0};
  const size_t steps = measure(ledger, book, timeline, moment);
  MP_RELEASE(book->moment_count, book->moment_count + 1);
  MP_STORE(timeline->last_size, heap_size);
  MP_STORE(timeline->extras_taken, is_regular ? 0 : timeline->extras_taken + 1);
  if (is_regular)
    MP_STORE(timeline->due, now + mp_max(mp_max(LEAST_SPACING, now / MOMENTS_PER_RUN),
                                         steps / STEPS_PER_MILLISECOND));
  MP_RELEASE(timeline->is_busy, false);
}
