#include "runtime/peak_inspection.h"

#include "os/process.h"
#include "recorder/recorder.h"
#include "runtime/collector_client.h"
#include "runtime/dump.h"
#include "runtime/leak_scan.h"
#include "runtime/start.h"

// Each divides the heap's size.
enum {
  LEAST_GAIN_DIVISOR = 64,  // A smaller gain on the last inspection would not change the report.
  CERTAIN_GAIN_DIVISOR = 5, // With this gain a deep fall needs no budget: the series is geometric.
  DEEP_FALL_DIVISOR = 32,   // Temporary blocks seldom make the heap fall further.
  FIRST_FALL_DIVISOR = 128, // After a peak that was not inspected, this fall is the next occasion.
};
#define LEAST_GAIN MP_KIB

// Whether inspections that have cost `spent` leave room for another. They may read the heap twice
// over. Each doubling of the heap also earns the fixed cost of one, since that is all that counts
// for a small heap.
static bool is_in_budget(uint64_t spent, uint64_t size) {
  return spent <= 2 * size + MP_INSPECTION_BASE_COST * mp_log2(size / LEAST_GAIN | 1);
}

// Returns the account that pays for an inspection now, or NULL if none is due. Deep falls have
// their own account, so that the many small turns of a growing heap cannot use up their budget.
static uint64_t *choose_account(struct mp_inspection_requests *requests, uint64_t size,
                                bool ends_rise, bool is_deep) {
  const uint64_t last = MP_LOAD(requests->last_size), gain = mp_excess(size, last);
  if (gain < (ends_rise ? 1 : mp_max(size / LEAST_GAIN_DIVISOR, LEAST_GAIN)))
    return NULL;
  if (MP_LOAD(requests->is_affordable) || is_in_budget(MP_LOAD(requests->spent_on_turns), size))
    return &requests->spent_on_turns;
  // Where other memory makes up most of the cost, only a doubling of the heap is worth it.
  const bool is_costly = MP_LOAD(requests->extra_cost) > size;
  return is_deep && (gain >= size / (is_costly ? 2 : CERTAIN_GAIN_DIVISOR) ||
                     is_in_budget(MP_LOAD(requests->spent_on_falls), size))
             ? &requests->spent_on_falls
             : NULL;
}

// Has the collector inspect the heap, unless a dump or another inspection is under way. Returns
// whether it has asked.
static bool ask(struct mp_ledger *ledger, struct mp_freed_block block, uint64_t size) {
  struct mp_inspection_requests *requests = &ledger->view.header->inspections;
  const mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  const bool is_free = mp_runtime_owns_process() && mp_lock_try_acquire(&mp_dump_lock);
  if (is_free) {
    mp_threads_pause();
    if (mp_process_has_never_had_threads())
      mp_list_all_modules(ledger);
    requests->freed = block;
    MP_STORE(requests->last_size, size);
    mp_collector_inspect(requests);
    mp_threads_resume();
    mp_lock_release(&mp_dump_lock);
  }
  mp_signals_restore(mask);
  return is_free;
}

uint64_t mp_inspect_at_fall(struct mp_thread *self, struct mp_freed_block block, bool is_at_peak) {
  struct mp_ledger *ledger = self->maker.ledger;
  struct mp_ledger_header *header = ledger->view.header;
  struct mp_inspection_requests *requests = &header->inspections;
  const uint64_t peak = (uint64_t)MP_LOAD(self->peak_tracker->peak);
  // Inside realloc, the block's contents may be elsewhere already.
  if (peak <= MP_LOAD(requests->last_size) || mp_thread_transit.start || MP_LOAD(header->run.end) ||
      MP_LOAD(requests->is_refused) || !mp_collector_is_running())
    return 0;
  const uint64_t rise = is_at_peak ? mp_excess(peak, MP_EXCHANGE(requests->last_peak, peak)) : 0,
                 size = is_at_peak ? peak : mp_current_heap_size(ledger),
                 depth = mp_excess(peak, mp_excess(size, block.size));
  const bool ends_rise = rise >= mp_max(size / LEAST_GAIN_DIVISOR, LEAST_GAIN),
             is_deep = depth >= mp_max(peak / DEEP_FALL_DIVISOR, LEAST_GAIN);
  uint64_t *account = ends_rise || is_deep || !is_at_peak
                          ? choose_account(requests, size, ends_rise, is_deep)
                          : NULL;
  if (account && ask(ledger, block, size))
    MP_FETCH_ADD(*account, size + MP_INSPECTION_BASE_COST + MP_LOAD(requests->extra_cost));
  return mp_excess(size, block.size) > MP_LOAD(requests->last_size)
             ? mp_max(peak / FIRST_FALL_DIVISOR, LEAST_GAIN)
             : 0;
}
