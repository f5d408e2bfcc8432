#include "runtime/rss_polls.h"

#include "base/bytes.h"
#include "base/lock.h"
#include "os/process.h"
#include "recorder/pins.h"
#include "recorder/thread.h"
#include "runtime/collector_client.h"
#include "runtime/side_stack.h"
#include "runtime/start.h"

#include <fcntl.h>

#define LEAST_RELEASE (256 * MP_KIB)
#define OWN_FILES "/proc/thread-self/"
enum {
  RELEASE_DIVISOR = 256, // Of the resident size: a smaller release is not worth telling.
  TIME_DIVISOR = 200,
  LARGEST_DEBT = 3 * 1000 * 1000, // Nanoseconds of looking that time has not yet earned.
  BYTES_PER_DEBT = 32,            // Resident, for one more. Touching them has taken far longer.
  LARGE_RELEASE = 4 << 20,        // One call for this many bytes may run up more.
  LARGE_DEBTS = 3,
  REST_PER_LOOK = 100,
};

static struct {
  struct mp_lock lock;
  uint64_t released, highest_heap; // Since the last look.
  uint64_t most_released;          // Before any.
  uint64_t paid_until, rest_until; // Nanoseconds.
} looks;
static MP_THREAD_VARIABLE bool is_looking_storage;
#define is_looking MP_THIS_THREAD(is_looking_storage)

void mp_rss_polls_after_fork(void) { mp_fill(&looks, 0, sizeof looks); }

static void look_here(struct mp_ledger *ledger, enum mp_occasion occasion) {
  static char status[MP_STATUS_CAPACITY];
  const struct mp_resident *resident = &ledger->view.header->resident;
  if (occasion == MP_AT_DUMP ||
      (!mp_status_read(AT_FDCWD, OWN_FILES "status", status) &&
       mp_rss_sample_is_due(resident, mp_rss_sample_guess_total(resident, status), occasion)))
    mp_rss_sample_take(&(struct mp_rss_sample_job){&ledger->view, MP_LOAD(ledger->used), AT_FDCWD,
                                                   OWN_FILES, mp_clock_read(), occasion});
}

static void look(void *given_occasion) {
  const enum mp_occasion occasion = *(const enum mp_occasion *)given_occasion;
  struct mp_ledger *ledger = mp_current_ledger();
  struct mp_ledger_header *header = ledger->view.header;
  const uint64_t began = mp_clock_nanoseconds();
  const uint32_t number = MP_ACQUIRE(header->resident.rss_sample_number);
  if (mp_collector_is_running())
    mp_collector_ask_for_poll(&header->requests, occasion);
  if (!mp_collector_is_running())
    look_here(ledger, occasion);
  const bool is_higher = number != MP_ACQUIRE(header->resident.rss_sample_number);
  if (!mp_program.is_linked && (is_higher || occasion == MP_AT_DUMP))
    mp_pins_find(ledger, mp_program.store);
  const uint64_t ended = mp_clock_nanoseconds(), cost = mp_excess(ended, began);
  MP_STORE(looks.paid_until, mp_max(looks.paid_until, ended) + TIME_DIVISOR * cost);
  MP_STORE(looks.rest_until,
           is_higher || occasion == MP_AT_DUMP ? 0 : ended + REST_PER_LOOK * cost);
  MP_STORE(looks.released, 0);
  MP_STORE(looks.highest_heap, 0);
}

// Returns MP_ON_TIME for none.
static enum mp_occasion occasion_for(const struct mp_ledger *ledger, uint64_t released,
                                     size_t size) {
  const uint64_t total = mp_rss_sample_total(&ledger->view.header->resident.highest);
  if (released < total / RELEASE_DIVISOR)
    return MP_ON_TIME;
  const uint64_t now = mp_clock_nanoseconds();
  const uint64_t debt =
      (LARGEST_DEBT + total / BYTES_PER_DEBT) * (size < LARGE_RELEASE ? 1 : LARGE_DEBTS);
  if (MP_LOAD(looks.paid_until) <= now + TIME_DIVISOR * debt)
    return MP_BEFORE_RELEASE;
  return released >= total / MP_HASTE_DIVISOR && now >= MP_LOAD(looks.rest_until) ? MP_IN_HASTE
                                                                                  : MP_ON_TIME;
}

static void look_alone(enum mp_occasion occasion) {
  if (is_looking)
    return;
  is_looking = true;
  const mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  const uint64_t paid_until = MP_LOAD(looks.paid_until);
  mp_lock_acquire(&looks.lock);
  if (occasion == MP_AT_DUMP || paid_until == looks.paid_until) // Or another thread just has.
    mp_call_on_side_stack(look, &occasion);
  mp_lock_release(&looks.lock);
  is_looking = false;
  mp_signals_restore(mask);
}

// A release far larger than any before does not wait for its turn.
static void consider(uint64_t released, size_t size, bool is_unusual) {
  struct mp_ledger *ledger = released >= LEAST_RELEASE ? mp_current_ledger() : NULL;
  if (!ledger || ledger->has_last_live_scan || mp_program.is_attached)
    return;
  const enum mp_occasion occasion =
      is_unusual ? MP_BEFORE_RELEASE : occasion_for(ledger, released, size);
  if (occasion != MP_ON_TIME)
    look_alone(occasion);
}

void mp_poll_rss_before_release(size_t size) {
  const bool is_unusual = size / 2 > MP_LOAD(looks.most_released);
  if (is_unusual)
    MP_STORE(looks.most_released, size);
  const uint64_t released = MP_LOAD(looks.released) + mp_min(size, (size_t)1 << MP_ADDRESS_BITS);
  if (released < (uint64_t)1 << 60)
    MP_STORE(looks.released, released);
  if (size)
    consider(released, size, is_unusual);
}

void mp_poll_rss_as_heap_changes(uint64_t heap_size) {
  const uint64_t highest = MP_LOAD(looks.highest_heap);
  if (heap_size > highest)
    MP_STORE(looks.highest_heap, heap_size);
  else
    consider(highest - heap_size, 0, false);
}

void mp_poll_rss_at_dump(void) { look_alone(MP_AT_DUMP); }
