#include "runtime/limit_checks.h"

#include "base/bytes.h"
#include "protocol/run_record.h"
#include "recorder/scope_blocks.h"
#include "recorder/thread.h"
#include "resident/limit_schedule.h"
#include "runtime/options.h"
#include "runtime/side_stack.h"
#include "runtime/start.h"
#include "runtime/writer.h"

// Without a collector, a process looks for a limit once it has grown to this size, so that a small
// one pays nothing. It has less than that to give up.
#define FIRST_OWN_CHECK (4 * MP_MIB)
// The sampling interval is about a thousandth of the limit, within these bounds. The samples then
// take under 1% of the limit, and a site with a tenth of the heap is estimated to about 10%.
#define SHORTEST_INTERVAL (32 * MP_KIB)
#define LONGEST_INTERVAL (512 * MP_KIB)
enum {
  SAMPLES_PER_LIMIT = 1024,
  LIMIT_PER_NEW_STACK = 32 * MP_KIB, // A stack takes about 300 bytes, so new ones get about 1%.
  PERIOD = 1000,                     // Milliseconds between timed checks, and between retries.
  STEPS_WITHOUT_ANSWER = 3, // How far the process may grow while the collector is writing a file.
};

bool mp_has_switched_to_sampling;
static bool has_given_up;

// The *size* of the process is that of its heap, its ledger, its own mappings and what scopes hide.
static struct {
  struct mp_lock lock;
  uint64_t checked_size, checked_at, last_size;
  uint64_t answered_size; // The least size since the last check that had an answer.
  uint64_t mapped;        // A rough sum. Threads may lose each other's updates.
  uint64_t next_try;      // When to try again to give memory up.
  unsigned tries;
} checks;

struct occasion {
  struct mp_ledger *ledger;
  uint64_t now, size, coming;
};

void mp_limit_checks_reset(void) { mp_fill(&checks, 0, sizeof checks); }

// The collector has a timer of its own.
static bool is_check_due(const struct occasion *occasion) {
  const uint64_t step = MP_LOAD(occasion->ledger->view.header->limit_notice.step),
                 checked = MP_LOAD(checks.checked_size);
  if (step && mp_excess(occasion->size, checked) >= step)
    return true;
  return occasion->size >= FIRST_OWN_CHECK && !mp_writer()->outlives_process &&
         (checked < FIRST_OWN_CHECK / 2 || occasion->now >= MP_LOAD(checks.checked_at) + PERIOD);
}

// Returns the limit for whose sake memory must be given up now, or 0.
static uint64_t pressing_limit(const struct occasion *occasion) {
  const uint64_t limit = MP_LOAD(occasion->ledger->view.header->limit_notice.pressing_limit);
  return limit && !MP_LOAD(has_given_up) && occasion->now >= MP_LOAD(checks.next_try) ? limit : 0;
}

// The ledger never shrinks, but beyond the stack limit it grows little.
static void limit_new_stacks(const struct mp_ledger *ledger, uint64_t limit) {
  const mp_ref newest = MP_ACQUIRE(ledger->view.header->malloc.newest_entry);
  const size_t count =
      newest ? ((const struct mp_stack_entry *)mp_ledger_at(&ledger->view, newest))->number : 0;
  MP_STORE(mp_recorder_settings.stack_limit,
           mp_min(mp_recorder_settings.stack_limit, count + limit / LIMIT_PER_NEW_STACK));
}

// Returns a power of two.
static uint64_t interval_for(uint64_t limit) {
  uint64_t interval = LONGEST_INTERVAL;
  while (interval > SHORTEST_INTERVAL && interval > limit / SAMPLES_PER_LIMIT)
    interval /= 2;
  return interval;
}

// Returns false if it must be tried again. The profile is marked before any record is dropped, so a
// reader from outside never takes the samples for all the blocks. The pause also keeps dumps out.
static bool switch_to_sampling(struct mp_ledger *ledger, uint64_t limit) {
  struct memprof_run *run = &ledger->view.header->run;
  struct mp_thread *self = mp_thread_enter(MP_TO_ALLOCATE);
  if (!self)
    return false;
  const bool can_switch = mp_threads_pause_outside(self) && !MP_LOAD(run->end);
  if (can_switch) {
    mp_has_switched_to_sampling = true;
    mp_options.sample_interval = (int64_t)interval_for(limit);
    __atomic_fetch_or(&run->memory_flags, MEMPROF_MEMORY_SWITCHED, __ATOMIC_RELAXED);
    MP_STORE(run->sample_interval, interval_for(limit));
    mp_run_withdraw_leak_scan(run);
    MP_RELEASE_FENCE();
    mp_program.start_sampling(self);
  }
  mp_threads_resume();
  self->due = 0; // That work would come back here, and wait for our own lock.
  mp_thread_leave(self);
  return can_switch;
}

static void check(const struct occasion *occasion) {
  struct mp_ledger_header *header = occasion->ledger->view.header;
  const bool is_urgent = mp_excess(occasion->size, checks.checked_size) / STEPS_WITHOUT_ANSWER >=
                         MP_LOAD(header->limit_notice.step);
  const enum mp_limit_check result =
      mp_writer()->check_limit(occasion->ledger, occasion->coming, is_urgent);
  if (result == MP_CHECK_PUT_OFF)
    return;
  if (result == MP_CHECK_DONE) {
    checks.answered_size = occasion->size;
  } else {
    checks.answered_size = mp_min(checks.answered_size, checks.checked_size);
    mp_limit_check_guess(header, mp_excess(occasion->size, checks.answered_size + occasion->coming),
                         occasion->coming);
  }
  MP_STORE(checks.checked_size, occasion->size);
  MP_STORE(checks.checked_at, occasion->now);
}

// Runs on a side stack, with signals blocked.
static void check_and_give_up(void *context) {
  const struct occasion *occasion = context;
  struct mp_ledger *ledger = occasion->ledger;
  mp_lock_acquire(&checks.lock);
  if (is_check_due(occasion))
    check(occasion);
  const uint64_t limit = pressing_limit(occasion);
  if (limit) {
    limit_new_stacks(ledger, limit);
    MP_STORE(has_given_up, !mp_program.start_sampling || mp_options.sample_interval ||
                               switch_to_sampling(ledger, limit));
    // A try that fails has paused the process, so each waits twice as long as the one before.
    MP_STORE(checks.next_try, mp_clock_read() + ((uint64_t)PERIOD << mp_min(checks.tries++, 32)));
  }
  mp_lock_release(&checks.lock);
}

// A signal handler that has interrupted an operation leaves the work to that: a switch could
// neither be made in the handler, nor by another thread while the handler waits for the lock.
void mp_limit_checks_work(uint64_t now, uint64_t heap_size) {
  struct mp_ledger *ledger = mp_current_ledger();
  if (!ledger || ledger->has_last_live_scan || mp_thread_is_interrupted())
    return;
  const uint64_t size =
      heap_size + MP_LOAD(ledger->used) + MP_LOAD(checks.mapped) + mp_scopes_hidden_size();
  struct occasion occasion = {ledger, now, size, 0};
  if (MP_LOAD(ledger->view.header->limit_notice.step)) {
    occasion.coming = mp_excess(size, MP_EXCHANGE(checks.last_size, size));
    // Growth counts from a lower size again only after a while, since a heap that swings up and
    // down would otherwise be checked all the time.
    if (size < MP_LOAD(checks.checked_size) && now >= MP_LOAD(checks.checked_at) + PERIOD &&
        mp_writer()->outlives_process) {
      MP_STORE(checks.checked_size, size);
      MP_STORE(checks.checked_at, now);
    }
  }
  if (is_check_due(&occasion) || pressing_limit(&occasion))
    mp_call_on_side_stack(check_and_give_up, &occasion);
}

void mp_limit_checks_before_mapping(size_t size) {
  const struct mp_ledger *ledger = size >> MP_ADDRESS_BITS ? NULL : mp_current_ledger();
  if (!ledger)
    return;
  const int64_t heap_size = MP_LOAD(ledger->view.header->malloc.peak_tracker.reserved);
  MP_STORE(checks.mapped, MP_LOAD(checks.mapped) + size);
  if (MP_LOAD(ledger->view.header->limit_notice.step))
    mp_limit_checks_work(mp_clock_read(), heap_size > 0 ? (uint64_t)heap_size : 0);
}

void mp_limit_checks_before_unmapping(size_t size) {
  MP_STORE(checks.mapped, mp_excess(MP_LOAD(checks.mapped), size));
  MP_STORE(checks.last_size, mp_excess(MP_LOAD(checks.last_size), size));
}
