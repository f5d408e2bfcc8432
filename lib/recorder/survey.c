#include "recorder/survey.h"

#include "common/bytes.h"
#include "common/clock.h"
#include "recorder/pools.h"
#include "recorder/recorder.h"

struct survey {
  struct mp_ledger *ledger;
  uint64_t now;
  uint32_t cpu;
  bool is_last, is_whole;
};

// Goes on from `*link`, and leaves that at the piece.
static struct mp_histogram_piece *piece_for(struct mp_ledger *ledger, struct mp_ledger_stock *stock,
                                            mp_ref **link, uint32_t first) {
  for (mp_ref made = 0;;) {
    mp_ref ref = MP_ACQUIRE(**link);
    struct mp_histogram_piece *piece = mp_ledger_at(&ledger->view, ref);
    if (ref && piece->first == first)
      return piece;
    if (ref && piece->first < first) {
      *link = &piece->next;
      continue;
    }
    if (!(made = made ?: mp_ledger_take(ledger, stock, sizeof *piece, sizeof(uint64_t))))
      return NULL;
    piece = mp_ledger_at(&ledger->view, made);
    piece->first = first;
    piece->next = ref;
    if (MP_COMPARE_EXCHANGE(**link, ref, made))
      return piece;
  }
}

static void add_buckets(struct mp_ledger *ledger, struct mp_ledger_stock *stock,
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
    if ((!piece || piece->first != first) && !(piece = piece_for(ledger, stock, &link, first)))
      return;
    if (mp_threads_recording() > 1)
      MP_FETCH_ADD(piece->counts[bucket - first], block->buckets[bucket]);
    else
      piece->counts[bucket - first] += block->buckets[bucket];
  }
}

static struct mp_row *row_of(const struct mp_ledger *ledger, const struct mp_live_block *block) {
  return mp_ledger_at(&ledger->view, (mp_ref)(block->key - ledger->first_key));
}

void mp_histogram_add(struct mp_ledger *ledger, struct mp_ledger_stock *stock,
                      const struct mp_live_block *block) {
  struct mp_annex *annex = mp_annex_of(ledger, stock, row_of(ledger, block));
  if (annex)
    add_buckets(ledger, stock, &annex->histogram, block);
}

// The row's annex, with nothing in it from an earlier survey.
static struct mp_annex *prepare(struct mp_ledger *ledger, struct mp_row *row) {
  const struct mp_ledger_view *view = &ledger->view;
  struct mp_annex *annex = mp_annex_of(ledger, &ledger->survey_stock, row);
  if (!annex || annex->survey_number == view->header->survey_number)
    return annex;
  annex->survey = annex->survey
                      ?: mp_ledger_take(ledger, &ledger->survey_stock,
                                        MP_WITH_TALLY(struct mp_guest, view), sizeof(uint64_t));
  if (!annex->survey)
    return NULL;
  mp_tally_clear(&((struct mp_guest *)mp_ledger_at(view, annex->survey))->tally, view->counting);
  annex->survey_histogram.size = 0;
  for (mp_ref ref = annex->survey_histogram.pieces; ref;) {
    struct mp_histogram_piece *piece = mp_ledger_at(view, ref);
    mp_fill(piece->counts, 0, sizeof piece->counts);
    ref = piece->next;
  }
  annex->survey_number = view->header->survey_number;
  return annex;
}

static void add_block(void *context, const struct mp_live_block *block) {
  struct survey *survey = context;
  struct mp_ledger *ledger = survey->ledger;
  if (block->key <= ledger->first_key)
    return;
  struct mp_row *row = row_of(ledger, block);
  struct mp_annex *annex = survey->is_last ? NULL : prepare(ledger, row);
  if (!survey->is_last && !annex) {
    survey->is_whole = false;
    return;
  }
  struct mp_block_life life = mp_life_until(block, survey->now, survey->cpu);
  life.alloc_time = mp_min(life.alloc_time, survey->now); // Junk if it was freed as we read it.
  life.dealloc_time = survey->now;
  struct mp_tally *tally =
      annex ? &((struct mp_guest *)mp_ledger_at(&ledger->view, annex->survey))->tally : &row->tally;
  mp_tally_add_life(tally, &life, block->weights.totals, ledger->view.counting);
  if (ledger->view.counting == MP_COUNTS_SPLIT)
    mp_tally_add_split(tally, block->split.reads, block->split.writes, block->split.touched_bytes);
  if (block->buckets)
    tally->saturated_blocks += block->is_saturated;
  if (block->buckets && annex)
    add_buckets(ledger, &ledger->survey_stock, &annex->survey_histogram, block);
  else if (block->buckets)
    mp_histogram_add(ledger, &ledger->survey_stock, block);
}

void mp_survey_take(struct mp_ledger *ledger, const struct mp_store *store, bool is_last) {
  struct mp_ledger_header *header = ledger->view.header;
  if (ledger->has_last_survey)
    return;
  struct survey survey = {ledger, mp_clock_read(), mp_current_cpu(), is_last, true};
  MP_STORE(header->is_surveyed, false);
  header->survey_number++;
  if (MP_LOAD(ledger->has_recorded)) // A forked child often has not, but has its parent's blocks.
    store->for_each_live(add_block, &survey);
  mp_pools_for_each_live(add_block, &survey);
  ledger->has_last_survey = is_last;
  MP_RELEASE(header->is_surveyed, survey.is_whole);
}

void mp_survey_withdraw(struct mp_ledger *ledger) {
  MP_STORE(ledger->view.header->is_surveyed, ledger->has_last_survey);
}
