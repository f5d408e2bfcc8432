#include "runtime/watch.h"

#include "os/process.h"
#include "recorder/peak_tracker.h"
#include "recorder/timeline.h"
#include "runtime/collector_client.h"
#include "runtime/dump.h"
#include "runtime/errors.h"
#include "runtime/missing_processes.h"
#include "runtime/options.h"
#include "runtime/output.h"
#include "runtime/rss_polls.h"
#include "runtime/start.h"

#define LARGEST_ALLOCATION ((size_t)1 << 40)
#define FIRST_CHECKPOINT (16 * MP_MIB)
#define RESIDENT_CHECK_GROWTH MP_MIB
enum { RESIDENT_CHECK_MILLISECONDS = 10, MILLISECONDS_PER_SECOND = 1000, REST_PER_DUMP = 3 };

size_t mp_allocation_limit = LARGEST_ALLOCATION;

static struct {
  uint64_t timed_dump;
  uint64_t checkpoint;
  uint64_t resident_check;
} due;
static uint64_t size_at_resident_check;

static uint64_t dump_period(void) {
  return (uint64_t)mp_options.dump_interval * MILLISECONDS_PER_SECOND;
}

static bool exceeds(uint64_t size, int64_t limit_mb) {
  return mp_program.is_linked && limit_mb && size > (uint64_t)limit_mb * MP_MIB;
}

size_t mp_watch_largest_allocation(void) {
  size_t chosen = (size_t)mp_options.max_allocation_size_mb * MP_MIB;
  return chosen ? mp_min(chosen, LARGEST_ALLOCATION) : LARGEST_ALLOCATION;
}

void mp_watch_reset(void) {
  mp_allocation_limit = mp_watch_largest_allocation();
  due.timed_dump = dump_period();
  due.checkpoint = FIRST_CHECKPOINT;
  due.resident_check = 0;
}

// Returns true to one thread once `value` has reached `*place`.
static bool claim(uint64_t *place, uint64_t value, uint64_t next) {
  uint64_t pending_children = MP_LOAD(*place);
  return value >= pending_children && MP_COMPARE_EXCHANGE(*place, pending_children, next);
}

static bool has_resident_limit(void) {
  return mp_options.soft_rss_limit_mb || mp_options.hard_rss_limit_mb;
}

void mp_watch_resident_size(void) {
  uint64_t size = mp_process_resident_size();
  if (exceeds(size, mp_options.hard_rss_limit_mb))
    mp_die_of_limit("hard rss limit exhausted (hard_rss_limit_mb)", mp_options.hard_rss_limit_mb,
                    size);
  bool refuse = exceeds(size, mp_options.soft_rss_limit_mb);
  MP_STORE(mp_allocation_limit, refuse ? 0 : mp_watch_largest_allocation());
}

static void take_timed_dump(uint64_t now) {
  if (!claim(&due.timed_dump, now, UINT64_MAX))
    return;
  mp_dump(MP_DUMP_AS_PRECAUTION, 0);
  const uint64_t end = mp_max(mp_clock_read(), now);
  MP_STORE(due.timed_dump, mp_max(now + dump_period(), end + REST_PER_DUMP * (end - now)));
}

static void watch_time(uint64_t now) {
  if (dump_period() && !mp_collector_is_running())
    take_timed_dump(now);
  if (has_resident_limit() && claim(&due.resident_check, now, now + RESIDENT_CHECK_MILLISECONDS))
    mp_watch_resident_size();
}

// A dump costs time for each live block and for each byte written. Waiting for growth in
// proportion to both makes its share of each allocation constant.
static void take_checkpoint(uint64_t heap_size) {
  if (!claim(&due.checkpoint, heap_size, UINT64_MAX))
    return;
  mp_dump(MP_DUMP_AS_PRECAUTION, 0);
  uint64_t growth = mp_max(heap_size / 4, mp_min(16 * mp_dump_last_size(), heap_size));
  MP_STORE(due.checkpoint, heap_size + growth);
}

static void watch_growth(uint64_t heap_size) {
  if (mp_options.checkpoints && mp_output_prefix() && !mp_collector_is_running())
    take_checkpoint(heap_size);
  if (exceeds(heap_size, mp_options.mmap_limit_mb))
    mp_die_of_limit("heap size limit exhausted (mmap_limit_mb)", mp_options.mmap_limit_mb,
                    heap_size);
  if (has_resident_limit() &&
      heap_size - MP_LOAD(size_at_resident_check) >= RESIDENT_CHECK_GROWTH) {
    MP_STORE(size_at_resident_check, heap_size);
    mp_watch_resident_size();
  }
}

// The tool reads it from outside.
static uint64_t read_resident_size(void) {
  return mp_collector_is_running() ? 0 : mp_process_resident_size();
}

void mp_watch_timeline(uint64_t now, uint64_t heap_size) {
  struct mp_ledger *ledger = mp_current_ledger();
  mp_timeline_note(ledger, &ledger->view.header->malloc, &ledger->timeline, now, heap_size,
                   read_resident_size);
}

void mp_watch(unsigned reasons, uint64_t now, uint64_t heap_size) {
  struct mp_ledger *ledger = mp_current_ledger();
  if (!ledger)
    return;
  mp_watch_timeline(now, heap_size);
  if (reasons & (MP_DUE_TO_GROWTH | MP_DUE_TO_SHRINKING))
    mp_poll_rss_as_heap_changes(heap_size);
  if (reasons & MP_DUE_TO_INHERITED)
    mp_poll_rss_before_release(MP_LARGEST_GRANT);
  if (reasons & MP_DUE_TO_NEW_STACKS) {
    mp_dump_keep_reserve();
    if (!ledger->is_shared && mp_options.follow_children && mp_options.dump_at_exit)
      mp_missing_add_self();
  }
  if (reasons & MP_DUE_TO_TIME)
    watch_time(now);
  if (reasons & MP_DUE_TO_GROWTH)
    watch_growth(heap_size);
}
