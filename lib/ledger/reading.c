#include "ledger/reading.h"

// A row whose guests keep departing is taken as it is after this many tries.
enum { TRIES = 100 };

static const struct mp_guest *guest_at(const struct mp_ledger_view *view, mp_ref ref) {
  return mp_ledger_check(view, ref, MP_WITH_TALLY(struct mp_guest, view));
}

typedef void tally_visitor(void *context, const struct mp_tally *tally);

MP_INLINE void for_each_guest(const struct mp_ledger_view *view, const struct mp_annex *annex,
                              size_t *steps, tally_visitor *visit, void *context) {
  const struct mp_guest *guest = guest_at(view, MP_ACQUIRE(annex->departed));
  const mp_ref absorbed = guest ? MP_ACQUIRE(guest->absorbed) : 0;
  if (guest)
    visit(context, &guest->tally);
  for (mp_ref ref = MP_ACQUIRE(annex->guests); (guest = guest_at(view, ref)) && mp_take_step(steps);
       ref = MP_ACQUIRE(guest->next))
    if (ref != absorbed)
      visit(context, &guest->tally);
}

static void add_live_bytes(void *sum, const struct mp_tally *tally) {
  *(uint64_t *)sum += (uint64_t)MP_LOAD(tally->live_bytes);
}

int64_t mp_row_live_bytes(const struct mp_ledger_view *view, const struct mp_row *row,
                          size_t *steps) {
  const struct mp_annex *annex = mp_ledger_check(view, MP_ACQUIRE(row->annex), sizeof *annex);
  uint64_t sum = (uint64_t)MP_LOAD(row->tally.live_bytes);
  if (annex)
    for_each_guest(view, annex, steps, add_live_bytes, &sum);
  return (int64_t)sum;
}

struct adding {
  struct mp_tally *sum;
  int64_t peak;
  enum mp_counting counting;
};

static void add_tally(void *context, const struct mp_tally *tally) {
  const struct adding *adding = context;
  mp_tally_merge(adding->sum, tally, adding->peak, adding->counting);
}

void mp_row_add_up(const struct mp_ledger_view *view, const struct mp_row *row, int64_t peak,
                   uint32_t survey_number, struct mp_tally *sum, size_t *steps) {
  mp_tally_merge(sum, &row->tally, peak, view->counting);
  const struct mp_annex *annex = mp_ledger_check(view, MP_ACQUIRE(row->annex), sizeof *annex);
  if (!annex)
    return;
  const struct mp_tally before = *sum;
  for (int tries = 1;; tries++) {
    const uint32_t version = MP_ACQUIRE(annex->version);
    for_each_guest(view, annex, steps, add_tally, &(struct adding){sum, peak, view->counting});
    MP_ACQUIRE_FENCE();
    if (MP_LOAD(annex->version) == version || tries == TRIES || !*steps)
      break;
    *sum = before;
  }
  const struct mp_guest *survey = guest_at(view, MP_LOAD(annex->survey));
  if (survey && survey_number && MP_LOAD(annex->survey_number) == survey_number)
    mp_tally_merge(sum, &survey->tally, peak, view->counting);
}

static uint64_t frame_at(const struct mp_ledger_view *view, const mp_ref *place) {
  const struct mp_frame *frame =
      place ? mp_ledger_check(view, MP_LOAD(*place), sizeof *frame) : NULL;
  return frame ? MP_LOAD(frame->frame) : 0;
}

void mp_row_frames(const struct mp_ledger_view *view, mp_ref ref, size_t depth, uint64_t *frames) {
  const size_t inner_depth = mp_inner_depth(depth), words = (inner_depth + 1) / 2;
  const mp_ref *inner = mp_ledger_check(view, ref - (mp_ref)words,
                                        words * sizeof(uint64_t) + offsetof(struct mp_row, tally));
  for (size_t index = 0; index < inner_depth; index++)
    frames[index] = frame_at(view, inner ? &inner[index] : NULL);
  mp_ref outer = inner ? MP_LOAD(((const struct mp_row *)(inner + 2 * words))->outer) : 0;
  for (size_t first = inner_depth; first < depth; first += MP_RUN_FRAMES) {
    const struct mp_run *run = mp_ledger_check(view, outer, sizeof *run);
    for (size_t index = 0; index < MP_RUN_FRAMES; index++)
      frames[first + index] = frame_at(view, run ? &run->frames[index] : NULL);
    outer = run ? MP_LOAD(run->outer) : 0;
  }
}

uint64_t mp_row_innermost_frame(const struct mp_ledger_view *view, mp_ref ref) {
  const size_t depth = ((const struct mp_row *)mp_ledger_at(view, ref))->depth;
  const mp_ref words = (mp_ref)(mp_inner_depth(depth) + 1) / 2;
  return frame_at(view, depth ? mp_ledger_at(view, ref - words) : NULL);
}

static int64_t positive(uint64_t sum) { return (int64_t)sum > 0 ? (int64_t)sum : 0; }

struct mp_heap_size mp_heap_size_now(const struct mp_ledger_view *view, const struct mp_book *book,
                                     size_t *steps) {
  uint64_t bytes = 0, allocated_at = 0, rounding = 0, inherited_freed = 0;
  MP_FOR_EACH_SHEET(sheet, view, book, steps) {
    bytes += (uint64_t)MP_LOAD(sheet->net);
    allocated_at = mp_max(allocated_at, MP_LOAD(sheet->allocated_at));
    rounding += (uint64_t)MP_LOAD(sheet->rounding);
    inherited_freed += (uint64_t)MP_LOAD(sheet->inherited_freed);
  }
  return (struct mp_heap_size){positive(bytes), allocated_at, (int64_t)rounding,
                               (int64_t)inherited_freed};
}

struct mp_heap_size mp_heap_size_with_inherited(const struct mp_ledger_view *view, size_t *steps) {
  const struct mp_resident *resident = &view->header->resident;
  struct mp_heap_size size = mp_heap_size_now(view, &view->header->malloc, steps);
  size.bytes = positive((uint64_t)size.bytes + (uint64_t)MP_LOAD(resident->inherited_bytes) -
                        (uint64_t)size.inherited_freed);
  size.rounding =
      positive((uint64_t)size.rounding + (uint64_t)MP_LOAD(resident->inherited_rounding));
  return size;
}

#define RANK(list, entry)                                                                          \
  for (size_t place = count; place-- && (entry).bytes > (list)[place].bytes;) {                    \
    if (place + 1 < count)                                                                         \
      (list)[place + 1] = (list)[place];                                                           \
    (list)[place] = entry;                                                                         \
  }

void mp_rank_share(struct memprof_moment *moment, struct memprof_share share) {
  const size_t count = MEMPROF_MOMENT_STACKS;
  RANK(moment->largest, share)
}

void mp_rank_named(struct memprof_named largest[MP_NAMED_CAPACITY],
                   const struct memprof_named *named) {
  const size_t count = MP_NAMED_CAPACITY;
  RANK(largest, *named)
}

void mp_rank_thread(struct memprof_thread busiest[MP_BUSIEST_THREADS],
                    struct memprof_thread thread) {
  const size_t count = MP_BUSIEST_THREADS;
  RANK(busiest, thread)
}
