// Implements --when-rss: has a client's heap inspected once, when its RSS passes a threshold.

#include "collect/client_steps.h"

enum {
  MOST_TRIES = 3,
  RETRY_SPACING = 200, // Milliseconds.
  STEP_DIVISOR = 8,    // The RSS may grow several times as fast as the heap.
  FINEST_DIVISOR = 128 // Of the threshold.
};

// Returns the threshold in bytes, or 0 if there is none, or no inspection is wanted any more.
static uint64_t threshold_of(const struct client *self) {
  const struct recording *recording = self->recording;
  if (MP_LOAD(self->has_passed_rss))
    return 0;
  return recording->when_rss
             ?: (uint64_t)((double)self->limit.reading.limit * recording->when_rss_percent / 100);
}

// The RSS with the profiler's memory, as other tools show it and as it counts against a limit.
static uint64_t whole_rss(const struct client *self) {
  return self->rss + MIN(MP_LOAD(self->ledger.header->resident.last.parts[MEMPROF_IN_PROFILER]),
                         (uint64_t)1 << MP_ADDRESS_BITS);
}

uint64_t client_rss_trigger_step(const struct client *self) {
  const uint64_t threshold = threshold_of(self);
  return threshold ? MAX(mp_excess(threshold, whole_rss(self)) / STEP_DIVISOR,
                         MAX(threshold / FINEST_DIVISOR, 64 * MP_KIB))
                   : 0;
}

// Short of memory, the runtime is about to give up the records that an inspection needs. So that is
// the last chance for a process which is well on its way to the threshold.
void client_inspect_at_rss(struct client *self, bool is_short) {
  const uint64_t threshold = threshold_of(self);
  if (!threshold || client_time(self) < self->next_rss_try ||
      !MP_ACQUIRE(self->ledger.header->run.identity))
    return;
  client_poll_rss(self);
  if (whole_rss(self) < (is_short ? threshold / 2 : threshold))
    return;
  const bool is_done = self->is_attached || client_inspect(self, MEMPROF_INSPECTED_AT_RSS);
  self->next_rss_try = client_time(self) + RETRY_SPACING;
  self->checkpoint.is_wanted = !self->is_attached;
  if (is_done || ++self->rss_tries == MOST_TRIES)
    MP_STORE(self->has_passed_rss, true);
  MP_STORE(*self->recording->has_any_passed, true);
}
