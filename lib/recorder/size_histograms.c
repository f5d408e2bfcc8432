#include "recorder/size_histograms.h"

#include "base/bytes.h"
#include "ledger/reading.h"

static struct mp_size_counts *histogram_at(const struct mp_entry_maker *maker, mp_ref ref) {
  return mp_ledger_at(&maker->ledger->view, ref);
}

void mp_expect_size_rows(struct mp_entry_maker *maker, uint32_t count) {
  const struct mp_ledger_view *view = &maker->ledger->view;
  struct mp_heap_totals *heap =
      maker->pool ? mp_ledger_at(view, maker->pool) : &view->header->malloc;
  MP_FETCH_ADD(heap->most_size_rows, count);
}

// The spare histograms are linked through their first count.
void mp_sizes_recycle(struct mp_entry_maker *maker, mp_ref sizes) {
  if (!sizes)
    return;
  histogram_at(maker, sizes)->counts[0] = maker->spare_sizes;
  maker->spare_sizes = sizes;
}

// Returns a histogram with the allocations of `tally`, or 0 when out of memory.
static mp_ref histogram_of(struct mp_entry_maker *maker, const struct mp_tally *tally) {
  mp_ref ref = maker->spare_sizes;
  if (ref)
    maker->spare_sizes = (mp_ref)histogram_at(maker, ref)->counts[0];
  else if ((ref = mp_ledger_take(maker->ledger, &maker->buffer, sizeof(struct mp_size_counts),
                                 sizeof(uint64_t))))
    mp_expect_size_rows(maker, MEMPROF_SIZE_BINS);
  else
    return 0;
  mp_fill(histogram_at(maker, ref), 0, sizeof(struct mp_size_counts));
  mp_tally_add_sizes(&maker->ledger->view, tally, histogram_at(maker, ref));
  return ref;
}

void mp_count_new_size(struct mp_entry_maker *maker, struct mp_tally *tally, uint64_t size,
                       uint64_t weight) {
  if (!tally->alloc_count || mp_size_bin(size) == mp_size_bin(tally->min_size) ||
      mp_sizes_span_bins(tally->min_size, tally->max_size))
    return;
  const mp_ref ref = histogram_of(maker, tally);
  if (ref)
    histogram_at(maker, ref)->counts[mp_size_bin(size)] += weight;
  MP_RELEASE(tally->sizes, ref);
}

mp_ref mp_sizes_of_both(struct mp_entry_maker *maker, const struct mp_tally *first,
                        const struct mp_tally *second) {
  const mp_ref ref = mp_sizes_span_bins(mp_min(first->min_size, second->min_size),
                                        mp_max(first->max_size, second->max_size))
                         ? histogram_of(maker, first)
                         : 0;
  if (ref)
    mp_tally_add_sizes(&maker->ledger->view, second, histogram_at(maker, ref));
  return ref;
}
