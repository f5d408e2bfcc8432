#include "runtime/periodic.h"

#include "recorder/peak_tracker.h"
#include "recorder/timeline.h"
#include "resident/dump_schedule.h"
#include "runtime/arguments.h"
#include "runtime/limit_checks.h"
#include "runtime/missing_processes.h"
#include "runtime/options.h"
#include "runtime/output.h"
#include "runtime/rss_polls.h"
#include "runtime/size_limits.h"
#include "runtime/writer.h"

// Checking the RSS limits reads /proc, so it is done only after this much time or heap growth.
enum { RSS_CHECK_MILLISECONDS = 10, RSS_CHECK_BYTES = 1 << 20 };

static uint64_t next_timed_dump, next_rss_check;    // Milliseconds.
static uint64_t next_checkpoint, heap_at_rss_check; // Heap sizes.

static uint64_t dump_period(void) { return (uint64_t)mp_options.dump_interval * 1000; }

void mp_periodic_reset(void) {
  mp_allocation_limit = mp_largest_allocation();
  next_timed_dump = dump_period();
  next_checkpoint = MP_FIRST_CHECKPOINT;
  next_rss_check = 0;
  mp_limit_checks_reset();
}

// Returns true to one thread once `value` has reached `*deadline`, which then becomes `next`.
static bool claim(uint64_t *deadline, uint64_t value, uint64_t next) {
  uint64_t due = MP_LOAD(*deadline);
  return value >= due && MP_COMPARE_EXCHANGE(*deadline, due, next);
}

static bool has_rss_limit(void) {
  return mp_options.soft_rss_limit_mb || mp_options.hard_rss_limit_mb;
}

static void on_time(uint64_t now) {
  if (dump_period() && !mp_writer()->outlives_process && claim(&next_timed_dump, now, UINT64_MAX)) {
    mp_dump(MP_DUMP_SCHEDULED, 0);
    MP_STORE(next_timed_dump, mp_next_timed_dump(now + dump_period(), now, mp_clock_read()));
  }
  if (has_rss_limit() && claim(&next_rss_check, now, now + RSS_CHECK_MILLISECONDS))
    mp_check_rss_limits();
}

static void on_growth(uint64_t heap_size) {
  if (mp_options.checkpoints && mp_output_prefix() && !mp_writer()->outlives_process &&
      claim(&next_checkpoint, heap_size, UINT64_MAX)) {
    mp_dump(MP_DUMP_SCHEDULED, 0);
    MP_STORE(next_checkpoint, mp_next_checkpoint(heap_size, mp_last_profile_size()));
  }
  mp_check_heap_limit(heap_size);
  if (has_rss_limit() && heap_size - MP_LOAD(heap_at_rss_check) >= RSS_CHECK_BYTES) {
    MP_STORE(heap_at_rss_check, heap_size);
    mp_check_rss_limits();
  }
}

void mp_periodic_timeline(uint64_t now, uint64_t heap_size) {
  struct mp_ledger *ledger = mp_current_ledger();
  mp_timeline_note(ledger, &ledger->view.header->malloc, &ledger->timeline, now, heap_size,
                   mp_writer()->timeline_rss);
}

void mp_periodic_work(unsigned reasons, uint64_t now, uint64_t heap_size) {
  struct mp_ledger *ledger = mp_current_ledger();
  if (!ledger)
    return;
  mp_periodic_timeline(now, heap_size);
  if (reasons & MP_DUE_TO_GROWTH)
    mp_arguments_note_growth(ledger->view.header, heap_size);
  mp_limit_checks_work(now, heap_size);
  if (reasons & (MP_DUE_TO_GROWTH | MP_DUE_TO_SHRINKING))
    mp_poll_rss_as_heap_changes(heap_size);
  if (reasons & MP_DUE_TO_INHERITED)
    mp_poll_rss_before_release(MP_LARGEST_GRANT);
  if (reasons & MP_DUE_TO_NEW_STACKS) {
    mp_keep_snapshot_reserve();
    if (!ledger->is_shared && mp_options.follow_children && mp_options.dump_at_exit)
      mp_missing_add_self();
  }
  if (reasons & MP_DUE_TO_TIME)
    on_time(now);
  if (reasons & MP_DUE_TO_GROWTH)
    on_growth(heap_size);
}
