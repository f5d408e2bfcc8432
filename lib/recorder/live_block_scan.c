#include "recorder/live_block_scan.h"

#include "base/bytes.h"
#include "ledger/scope_layout.h"
#include "os/clock.h"
#include "recorder/pools.h"
#include "recorder/recorder.h"

struct live_scan {
  struct mp_ledger *ledger;
  uint64_t now;
  uint32_t cpu;
  bool is_last, is_whole;
};

// Finds or inserts the piece that begins at bucket `first`. The search starts at `*link`, and
// advances it.
static struct mp_histogram_piece *piece_for(struct mp_ledger *ledger,
                                            struct mp_ledger_buffer *buffer, mp_ref **link,
                                            uint32_t first) {
  for (mp_ref made = 0;;) {
    mp_ref ref = MP_ACQUIRE(**link);
    struct mp_histogram_piece *piece = mp_ledger_at(&ledger->view, ref);
    if (ref && piece->first == first)
      return piece;
    if (ref && piece->first < first) {
      *link = &piece->next;
      continue;
    }
    if (!(made = made ?: mp_ledger_take(ledger, buffer, sizeof *piece, sizeof(uint64_t))))
      return NULL;
    piece = mp_ledger_at(&ledger->view, made);
    piece->first = first;
    piece->next = ref;
    if (MP_COMPARE_EXCHANGE(**link, ref, made))
      return piece;
  }
}

static void add_buckets(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer,
                        struct mp_histogram *histogram, const struct mp_live_block *block) {
  const uint32_t size =
      (uint32_t)mp_min((block->size - 1) / MEMPROF_BUCKET_BYTES + 1, MP_BUCKET_LIMIT);
  for (uint32_t known = MP_LOAD(histogram->size);
       known < size && !MP_COMPARE_EXCHANGE(histogram->size, known, size);) {
  }
  mp_ref *link = &histogram->pieces;
  struct mp_histogram_piece *piece = NULL;
  for (uint32_t bucket = 0; bucket < size; bucket++) {
    if (!block->buckets[bucket])
      continue;
    const uint32_t first = bucket - bucket % MP_PIECE_BUCKETS;
    if ((!piece || piece->first != first) && !(piece = piece_for(ledger, buffer, &link, first)))
      return;
    if (mp_threads_recording() > 1)
      MP_FETCH_ADD(piece->counts[bucket - first], block->buckets[bucket]);
    else
      piece->counts[bucket - first] += block->buckets[bucket];
  }
}

static struct mp_stack_entry *entry_of(const struct mp_ledger *ledger,
                                       const struct mp_live_block *block) {
  return mp_ledger_at(&ledger->view, (mp_ref)(block->key - ledger->first_key));
}

// The entry that has the block's histogram. A stack's scoped entries share one.
static struct mp_stack_entry *histogram_entry_of(const struct mp_ledger *ledger,
                                                 const struct mp_live_block *block) {
  struct mp_stack_entry *entry = entry_of(ledger, block);
  const struct mp_scoped_entry *scoped = mp_ledger_at(&ledger->view, entry->scoped);
  return entry->scoped ? mp_ledger_at(&ledger->view, scoped->unscoped) : entry;
}

void mp_histogram_add(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer,
                      const struct mp_live_block *block) {
  struct mp_extras *extras = mp_extras_of(ledger, buffer, histogram_entry_of(ledger, block));
  if (extras)
    add_buckets(ledger, buffer, &extras->histogram, block);
}

// Returns the entry's extras, with the results of any earlier scan cleared.
static struct mp_extras *prepare(struct mp_ledger *ledger, struct mp_stack_entry *entry) {
  const struct mp_ledger_view *view = &ledger->view;
  struct mp_extras *extras = mp_extras_of(ledger, &ledger->live_scan_buffer, entry);
  if (!extras || extras->live_scan_number == view->header->live_scan_number)
    return extras;
  extras->live_scan = extras->live_scan
                          ?: mp_ledger_take(ledger, &ledger->live_scan_buffer,
                                            MP_WITH_TALLY(struct mp_shard, view), sizeof(uint64_t));
  if (!extras->live_scan)
    return NULL;
  mp_tally_clear(&((struct mp_shard *)mp_ledger_at(view, extras->live_scan))->tally,
                 view->counting);
  extras->live_scan_histogram.size = 0;
  for (mp_ref ref = extras->live_scan_histogram.pieces; ref;) {
    struct mp_histogram_piece *piece = mp_ledger_at(view, ref);
    mp_fill(piece->counts, 0, sizeof piece->counts);
    ref = piece->next;
  }
  extras->live_scan_number = view->header->live_scan_number;
  return extras;
}

static void add_block(void *context, const struct mp_live_block *block) {
  struct live_scan *live_scan = context;
  struct mp_ledger *ledger = live_scan->ledger;
  if (block->key <= ledger->first_key)
    return;
  struct mp_stack_entry *entry = entry_of(ledger, block);
  struct mp_extras *extras = live_scan->is_last ? NULL : prepare(ledger, entry);
  if (!live_scan->is_last && !extras) {
    live_scan->is_whole = false;
    return;
  }
  struct mp_block_life life = mp_life_until(block, live_scan->now, live_scan->cpu);
  life.alloc_time = mp_min(life.alloc_time, live_scan->now); // Junk if it was freed as we read it.
  life.dealloc_time = live_scan->now;
  struct mp_tally *tally =
      extras ? &((struct mp_shard *)mp_ledger_at(&ledger->view, extras->live_scan))->tally
             : &entry->tally;
  mp_tally_add_life(tally, &life, block->weights.totals, ledger->view.counting);
  if (ledger->view.counting == MP_COUNTS_SPLIT)
    mp_tally_add_split(tally, block->split.reads, block->split.writes, block->split.touched_bytes);
  if (block->buckets)
    tally->saturated_blocks += block->is_saturated;
  if (block->buckets && extras && !(extras = prepare(ledger, histogram_entry_of(ledger, block))))
    live_scan->is_whole = false;
  else if (block->buckets && extras)
    add_buckets(ledger, &ledger->live_scan_buffer, &extras->live_scan_histogram, block);
  else if (block->buckets)
    mp_histogram_add(ledger, &ledger->live_scan_buffer, block);
}

void mp_live_scan_run(struct mp_ledger *ledger, const struct mp_store *store, bool is_last) {
  struct mp_ledger_header *header = ledger->view.header;
  if (ledger->has_last_live_scan)
    return;
  struct live_scan live_scan = {ledger, mp_clock_read(), mp_current_cpu(), is_last, true};
  MP_STORE(header->has_live_scan, false);
  header->live_scan_number++;
  if (MP_LOAD(ledger->has_recorded)) // A forked child often has only its parent's blocks.
    store->for_each_live(add_block, &live_scan);
  mp_pools_for_each_live(add_block, &live_scan);
  ledger->has_last_live_scan = is_last;
  MP_RELEASE(header->has_live_scan, live_scan.is_whole);
}

void mp_live_scan_withdraw(struct mp_ledger *ledger) {
  MP_STORE(ledger->view.header->has_live_scan, ledger->has_last_live_scan);
}
