#include "runtime/rss_polls.h"

#include "base/bytes.h"
#include "base/lock.h"
#include "recorder/pins.h"
#include "recorder/thread.h"
#include "runtime/side_stack.h"
#include "runtime/start.h"
#include "runtime/writer.h"

static struct {
  struct mp_lock lock;
  uint64_t released, highest_heap; // Bytes, since the last poll.
  uint64_t most_released;          // The size of the last unusually large release.
  struct mp_poll_budget budget;
} polls;
static MP_THREAD_VARIABLE bool is_polling_storage;
#define is_polling MP_THIS_THREAD(is_polling_storage)

void mp_rss_polls_after_fork(void) { mp_fill(&polls, 0, sizeof polls); }

static void poll_rss(void *given_trigger) {
  const enum mp_rss_trigger trigger = *(const enum mp_rss_trigger *)given_trigger;
  struct mp_ledger *ledger = mp_current_ledger();
  const uint32_t *highest_number = &ledger->view.header->resident.rss_sample_number;
  const uint64_t began = mp_clock_nanoseconds();
  const uint32_t number = MP_ACQUIRE(*highest_number);
  const struct mp_writer *writer = mp_writer();
  writer->poll_rss(ledger, trigger);
  if (writer != mp_writer()) // The collector has gone meanwhile.
    mp_writer()->poll_rss(ledger, trigger);
  const bool is_useful = number != MP_ACQUIRE(*highest_number) || trigger == MP_RSS_DUMP;
  if (!mp_program.is_linked && is_useful)
    mp_pins_find(ledger, mp_program.store);
  mp_poll_budget_charge(&polls.budget, began, is_useful);
  MP_STORE(polls.released, 0);
  MP_STORE(polls.highest_heap, 0);
}

// A thread that had to wait for another thread's poll skips its own, unless that is for a dump.
static void poll_under_lock(enum mp_rss_trigger trigger) {
  if (is_polling)
    return;
  is_polling = true;
  const mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  const uint64_t paid_until = MP_LOAD(polls.budget.paid_until);
  mp_lock_acquire(&polls.lock);
  if (trigger == MP_RSS_DUMP || paid_until == polls.budget.paid_until)
    mp_call_on_side_stack(poll_rss, &trigger);
  mp_lock_release(&polls.lock);
  is_polling = false;
  mp_signals_restore(mask);
}

// A release that `is_unusual`, being far larger than any before, is polled whatever the budget.
static void consider(uint64_t released, size_t size, bool is_unusual) {
  struct mp_ledger *ledger = released >= MP_LEAST_POLLED_RELEASE ? mp_current_ledger() : NULL;
  if (!ledger || ledger->has_last_live_scan || mp_program.is_attached)
    return;
  const enum mp_rss_trigger trigger =
      is_unusual
          ? MP_RSS_RELEASE
          : mp_poll_budget_trigger(&polls.budget, &ledger->view.header->resident, released, size);
  if (trigger != MP_RSS_TIMER)
    poll_under_lock(trigger);
}

void mp_poll_rss_before_release(size_t size) {
  const bool is_unusual = size / 2 > MP_LOAD(polls.most_released);
  if (is_unusual)
    MP_STORE(polls.most_released, size);
  const uint64_t released = MP_LOAD(polls.released) + mp_min(size, (size_t)1 << MP_ADDRESS_BITS);
  if (released < (uint64_t)1 << 60)
    MP_STORE(polls.released, released);
  if (size)
    consider(released, size, is_unusual);
}

void mp_poll_rss_as_heap_changes(uint64_t heap_size) {
  const uint64_t highest = MP_LOAD(polls.highest_heap);
  if (heap_size > highest)
    MP_STORE(polls.highest_heap, heap_size);
  else
    consider(highest - heap_size, 0, false);
}

void mp_poll_rss_at_dump(void) { poll_under_lock(MP_RSS_DUMP); }
