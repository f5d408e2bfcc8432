#include "recorder/timeline.h"

#include "ledger/reading.h"
#include "resident/thinning.h"

enum {
  LEAST_SPACING = 4, // Milliseconds: about the resolution of the recorder's clock.
  // The spacing grows by 1 ms for this many steps, so moments take about 1% of the run.
  STEPS_PER_MILLISECOND = 64,
  STEPS_PER_MOMENT = 2048,  // The most list nodes that one moment reads, which bounds the pause.
  MOMENTS_PER_RUN = 100,    // The spacing is at least this fraction of the run so far.
  EXTRA_MOMENTS = 2,        // For large changes, between two regular moments.
  LARGE_CHANGE_DIVISOR = 8, // A change of this fraction of the peak is large.
  LINES_PER_ENTRY = 5,      // About the cache lines of a stack entry with its frames.
};
#define LEAST_LARGE_CHANGE (256 * MP_KIB)

void mp_timeline_nominate(const struct mp_ledger *ledger, struct mp_timeline *timeline,
                          uint64_t key) {
  if (key > ledger->first_key)
    MP_STORE(timeline->candidates[(key * MP_HASH_MULTIPLIER >> 48) % MP_TIMELINE_CANDIDATES],
             (mp_ref)(key - ledger->first_key));
}

// Ranks one stack entry among the moment's largest, and returns its live bytes. Until measure()
// ends, the moment's shares name entries by reference instead of by number.
static uint64_t weigh(const struct mp_ledger *ledger, mp_ref ref, struct memprof_moment *moment,
                      size_t *steps) {
  if (!ref || !mp_take_step(steps))
    return 0;
  const int64_t bytes =
      mp_stack_entry_live_bytes(&ledger->view, mp_ledger_at(&ledger->view, ref), steps);
  if (bytes <= 0 || !*steps)
    return 0;
  bool is_new = (uint64_t)bytes > moment->largest[MEMPROF_MOMENT_STACKS - 1].bytes;
  for (size_t place = 0; is_new && place < MEMPROF_MOMENT_STACKS; place++)
    is_new = moment->largest[place].stack_id != ref;
  if (is_new)
    mp_rank_share(moment, (struct memprof_share){ref, (uint64_t)bytes});
  return (uint64_t)bytes;
}

// Fills in the moment's heap size and largest stacks. Returns the number of steps taken.
static size_t measure(const struct mp_ledger *ledger, const struct mp_heap_totals *heap,
                      struct mp_timeline *timeline, struct memprof_moment *moment) {
  size_t steps = STEPS_PER_MOMENT;
  for (size_t place = 0; place < MEMPROF_MOMENT_STACKS; place++)
    weigh(ledger, timeline->largest[place], moment, &steps);
  for (size_t place = 0; place < MP_TIMELINE_CANDIDATES; place++)
    if (MP_LOAD(timeline->candidates[place]))
      weigh(ledger, MP_EXCHANGE(timeline->candidates[place], 0), moment, &steps);

  const bool is_from_newest = !timeline->next_entry;
  uint64_t sum = 0, shown = 0;
  if (is_from_newest)
    timeline->next_entry = MP_ACQUIRE(heap->newest_entry);
  while (timeline->next_entry && steps) {
    // Older entries mostly lie just below, and are rarely in the processor's cache.
    for (size_t line = 0; line < LINES_PER_ENTRY; line++)
      __builtin_prefetch((const char *)mp_ledger_at(&ledger->view, timeline->next_entry) -
                         (4 * LINES_PER_ENTRY + line) * MP_CACHE_LINE);
    sum += weigh(ledger, timeline->next_entry, moment, &steps);
    timeline->next_entry =
        ((const struct mp_stack_entry *)mp_ledger_at(&ledger->view, timeline->next_entry))->older;
  }
  for (size_t place = 0; place < MEMPROF_MOMENT_STACKS; place++) {
    struct memprof_share *share = &moment->largest[place];
    timeline->largest[place] = (mp_ref)share->stack_id;
    if (share->bytes)
      share->stack_id =
          ((const struct mp_stack_entry *)mp_ledger_at(&ledger->view, (mp_ref)share->stack_id))
              ->number;
    shown += share->bytes;
  }
  if (!is_from_newest || !steps)
    sum = (uint64_t)mp_heap_size_now(&ledger->view, heap, &(size_t){SIZE_MAX}).bytes;
  moment->heap_size = mp_max(sum, shown);
  return STEPS_PER_MOMENT - steps;
}

static uint64_t heap_size_of(const void *moment) {
  return ((const struct memprof_moment *)moment)->heap_size;
}

static bool has_changed_much(const struct mp_heap_totals *heap, const struct mp_timeline *timeline,
                             uint64_t heap_size) {
  uint64_t last = MP_LOAD(timeline->last_size);
  uint64_t change = mp_max(heap_size, last) - mp_min(heap_size, last);
  return MP_LOAD(timeline->extras_taken) < EXTRA_MOMENTS && change >= LEAST_LARGE_CHANGE &&
         change >= mp_max((uint64_t)MP_LOAD(heap->peak_tracker.peak), last) / LARGE_CHANGE_DIVISOR;
}

void mp_timeline_note(struct mp_ledger *ledger, struct mp_heap_totals *heap,
                      struct mp_timeline *timeline, uint64_t now, uint64_t heap_size,
                      mp_resident_reader *read_resident_size) {
  const bool is_regular = now >= MP_LOAD(timeline->due);
  if ((!is_regular && !has_changed_much(heap, timeline, heap_size)) ||
      MP_EXCHANGE(timeline->is_busy, true))
    return;
  if (heap->moment_count) // Another thread's clock may be a little ahead.
    now = mp_max(now, heap->moments[heap->moment_count - 1].time);
  const struct mp_thinning how = {sizeof *heap->moments, now / (MP_TIMELINE_CAPACITY / 2) + 1,
                                  heap_size_of, false};
  if (heap->moment_count == MP_TIMELINE_CAPACITY)
    MP_STORE(heap->moment_count, (uint32_t)mp_thin_series(heap->moments, heap->moment_count, how));
  struct memprof_moment *moment = &heap->moments[heap->moment_count];
  *moment = (struct memprof_moment){.time = now,
                                    .resident_size = read_resident_size ? read_resident_size() : 0};
  const size_t steps = measure(ledger, heap, timeline, moment);
  MP_RELEASE(heap->moment_count, heap->moment_count + 1);
  MP_STORE(timeline->last_size, heap_size);
  MP_STORE(timeline->extras_taken, is_regular ? 0 : timeline->extras_taken + 1);
  if (is_regular)
    MP_STORE(timeline->due, now + mp_max(mp_max(LEAST_SPACING, now / MOMENTS_PER_RUN),
                                         steps / STEPS_PER_MILLISECOND));
  MP_RELEASE(timeline->is_busy, false);
}
