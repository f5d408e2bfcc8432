#include "ledger/reading.h"

#include "base/bytes.h"

// If shards keep being removed while an entry is read, the sum of the last try is accepted.
enum { TRIES = 100 };

static const struct mp_shard *shard_at(const struct mp_ledger_view *view, mp_ref ref) {
  return mp_ledger_check(view, ref, MP_WITH_TALLY(struct mp_shard, view));
}

typedef void tally_visitor(void *context, const struct mp_tally *tally);

MP_INLINE void for_each_shard(const struct mp_ledger_view *view, const struct mp_extras *extras,
                              size_t *steps, tally_visitor *visit, void *context) {
  const struct mp_shard *shard = shard_at(view, MP_ACQUIRE(extras->departed));
  const mp_ref absorbed = shard ? MP_ACQUIRE(shard->absorbed) : 0;
  if (shard)
    visit(context, &shard->tally);
  for (mp_ref ref = MP_ACQUIRE(extras->shards);
       (shard = shard_at(view, ref)) && mp_take_step(steps); ref = MP_ACQUIRE(shard->next))
    if (ref != absorbed)
      visit(context, &shard->tally);
}

static void add_live_bytes(void *sum, const struct mp_tally *tally) {
  *(uint64_t *)sum += (uint64_t)MP_LOAD(tally->live_bytes);
}

int64_t mp_stack_entry_live_bytes(const struct mp_ledger_view *view,
                                  const struct mp_stack_entry *entry, size_t *steps) {
  const struct mp_extras *extras = mp_ledger_check(view, MP_ACQUIRE(entry->extras), sizeof *extras);
  uint64_t sum = (uint64_t)MP_LOAD(entry->tally.live_bytes);
  if (extras)
    for_each_shard(view, extras, steps, add_live_bytes, &sum);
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

void mp_stack_entry_add_up(const struct mp_ledger_view *view, const struct mp_stack_entry *entry,
                           int64_t peak, uint32_t live_scan_number, struct mp_tally *sum,
                           size_t *steps) {
  mp_tally_merge(sum, &entry->tally, peak, view->counting);
  const struct mp_extras *extras = mp_ledger_check(view, MP_ACQUIRE(entry->extras), sizeof *extras);
  if (!extras)
    return;
  const struct mp_tally before = *sum;
  for (int tries = 1;; tries++) {
    const uint32_t version = MP_ACQUIRE(extras->version);
    for_each_shard(view, extras, steps, add_tally, &(struct adding){sum, peak, view->counting});
    MP_ACQUIRE_FENCE();
    if (MP_LOAD(extras->version) == version || tries == TRIES || !*steps)
      break;
    *sum = before;
  }
  const struct mp_shard *live_scan = shard_at(view, MP_LOAD(extras->live_scan));
  if (live_scan && live_scan_number && MP_LOAD(extras->live_scan_number) == live_scan_number)
    mp_tally_merge(sum, &live_scan->tally, peak, view->counting);
}

void mp_tally_add_sizes(const struct mp_ledger_view *view, const struct mp_tally *tally,
                        struct mp_size_counts *sum) {
  const struct mp_size_counts *own = mp_ledger_check(view, MP_ACQUIRE(tally->sizes), sizeof *own);
  const uint64_t max_size = MP_LOAD(tally->max_size);
  if (own)
    for (size_t bin = 0; bin < MEMPROF_SIZE_BINS; bin++)
      sum->counts[bin] += MP_LOAD(own->counts[bin]);
  else if (!mp_sizes_span_bins(MP_LOAD(tally->min_size), max_size))
    sum->counts[mp_size_bin(max_size)] += MP_LOAD(tally->alloc_count);
}

struct adding_sizes {
  const struct mp_ledger_view *view;
  struct mp_size_counts sum;
};

static void add_sizes(void *context, const struct mp_tally *tally) {
  struct adding_sizes *adding = context;
  mp_tally_add_sizes(adding->view, tally, &adding->sum);
}

struct mp_size_counts mp_stack_entry_sizes(const struct mp_ledger_view *view,
                                           const struct mp_stack_entry *entry, size_t *steps) {
  const struct mp_extras *extras = mp_ledger_check(view, MP_ACQUIRE(entry->extras), sizeof *extras);
  struct adding_sizes adding = {.view = view};
  for (int tries = 1; extras; tries++) {
    const uint32_t version = MP_ACQUIRE(extras->version);
    for_each_shard(view, extras, steps, add_sizes, &adding);
    MP_ACQUIRE_FENCE();
    if (MP_LOAD(extras->version) == version || tries == TRIES || !*steps)
      break;
    mp_fill(&adding.sum, 0, sizeof adding.sum);
  }
  add_sizes(&adding, &entry->tally);
  return adding.sum;
}

static uint64_t frame_at(const struct mp_ledger_view *view, const mp_ref *place) {
  const struct mp_frame *frame =
      place ? mp_ledger_check(view, MP_LOAD(*place), sizeof *frame) : NULL;
  return frame ? MP_LOAD(frame->frame) : 0;
}

void mp_stack_entry_frames(const struct mp_ledger_view *view, mp_ref ref, size_t depth,
                           uint64_t *frames) {
  const size_t inner_depth = mp_inner_depth(depth), words = (inner_depth + 1) / 2;
  const mp_ref *inner = mp_ledger_check(
      view, ref - (mp_ref)words, words * sizeof(uint64_t) + offsetof(struct mp_stack_entry, tally));
  for (size_t index = 0; index < inner_depth; index++)
    frames[index] = frame_at(view, inner ? &inner[index] : NULL);
  mp_ref outer = inner ? MP_LOAD(((const struct mp_stack_entry *)(inner + 2 * words))->outer) : 0;
  for (size_t first = inner_depth; first < depth; first += MP_CHUNK_FRAMES) {
    const struct mp_stack_chunk *chunk = mp_ledger_check(view, outer, sizeof *chunk);
    for (size_t index = 0; index < MP_CHUNK_FRAMES; index++)
      frames[first + index] = frame_at(view, chunk ? &chunk->frames[index] : NULL);
    outer = chunk ? MP_LOAD(chunk->outer) : 0;
  }
}

uint64_t mp_stack_entry_innermost_frame(const struct mp_ledger_view *view, mp_ref ref) {
  const size_t depth = ((const struct mp_stack_entry *)mp_ledger_at(view, ref))->depth;
  const mp_ref words = (mp_ref)(mp_inner_depth(depth) + 1) / 2;
  return frame_at(view, depth ? mp_ledger_at(view, ref - words) : NULL);
}

static int64_t positive(uint64_t sum) { return (int64_t)sum > 0 ? (int64_t)sum : 0; }

struct mp_heap_size mp_heap_size_now(const struct mp_ledger_view *view,
                                     const struct mp_heap_totals *heap, size_t *steps) {
  uint64_t bytes = 0, allocated_at = 0, rounding = 0, inherited_freed = 0;
  MP_FOR_EACH_THREAD_TOTALS(totals, view, heap, steps) {
    bytes += (uint64_t)MP_LOAD(totals->net);
    allocated_at = mp_max(allocated_at, MP_LOAD(totals->allocated_at));
    rounding += (uint64_t)MP_LOAD(totals->rounding);
    inherited_freed += (uint64_t)MP_LOAD(totals->inherited_freed);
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

// One step of an insertion sort, in descending order of `bytes`.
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
