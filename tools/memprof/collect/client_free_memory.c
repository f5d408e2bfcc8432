// Measures the free memory of a client's allocator, if an RSS sample shows that there is much of
// it. Walking the allocator takes time in proportion to the live heap, so it is done only in a
// process that has run for long enough to make that a small share.

#include "collect/client_steps.h"

#include "collect/folder.h"
#include "heap/allocators/free_memory.h"
#include "profile/resident.h"
#include "support/headroom.h"

#include <fcntl.h>

enum {
  // A walk is expected to take this many microseconds, and one more for so many live bytes.
  FIXED_COST = 2000,
  BYTES_PER_MICROSECOND = 2048,
  TIME_DIVISOR = 20, // Each of the two budgets is this fraction of the process's time.
  // Long free lists make a walk slower than expected. It is given up after a quarter of the
  // process's time, but not before LEAST_CPU_LIMIT microseconds.
  LIMIT_DIVISOR = 4,
  LEAST_CPU_LIMIT = 50 * 1000,
  // Timed walks serve a process that is later killed or shrinks. They wait for this many
  // microseconds, since the heap of a starting process changes too fast for advice.
  FIRST_TIMED_WALK = 250 * 1000,
};

// Whether the slack calls for a new walk. The profile keeps the walk with the most slack, but
// prefers that of a dump, which is more recent, if it has at least 4/5 as much.
static bool is_due(const struct client *self, uint64_t slack, enum mp_rss_trigger trigger) {
  const uint64_t known = self->free_memory.slack;
  return trigger == MP_RSS_DUMP ? slack >= known - known / 5 : slack > known + known / 8;
}

// What a walk had to leave out, as when a thread held an arena's lock.
static uint64_t unwalked_in(const struct memprof_free_memory rows[MEMPROF_ALLOCATOR_COUNT]) {
  uint64_t most = 0;
  for (size_t index = 0; index < MEMPROF_ALLOCATOR_COUNT; index++)
    most = MAX(most, rows[index].unwalked);
  return most;
}

void client_measure_free_memory(struct client *self, enum mp_rss_trigger trigger) {
  const struct memprof_picture last = self->ledger.header->resident.last;
  const uint64_t slack = notable_slack(&last);
  const gint64 elapsed = g_get_monotonic_time() - self->began;
  if (!slack ||
      !(trigger == MP_RSS_DUMP || (trigger == MP_RSS_TIMER && elapsed >= FIRST_TIMED_WALK)) ||
      !is_due(self, slack, trigger))
    return;
  // The dumps that the process asks for, its last among them, have a budget of their own. So the
  // collector's snapshots and checkpoints cannot use that up.
  const bool is_asked = trigger == MP_RSS_DUMP &&
                        MP_LOAD(self->ledger.header->requests.polls_asked) != self->polls_answered;
  uint64_t *spent = is_asked ? &self->free_memory.dump_cost : &self->free_memory.timed_cost;
  const uint64_t expected = FIXED_COST + last.parts[MEMPROF_IN_HEAP] / BYTES_PER_MICROSECOND;
  if (expected > FREE_MEMORY_CPU_LIMIT || *spent + expected > (uint64_t)elapsed / TIME_DIVISOR)
    return;
  const gint64 began = own_cpu_time();
  // A walk needs a cache of 8 MiB, and up to a sixth of the heap's size. We may share the process's
  // memory limit, and must not be the cause of a kill.
  const bool has_room =
      memory_headroom("") >= 16 * MP_MIB + (last.parts[MEMPROF_IN_HEAP] + slack) / 6;
  const struct process_monitor *monitor = &self->monitor;
  g_auto(folder_descriptor) folder =
      openat(monitor->folder, *monitor->thread ? monitor->thread : ".", O_DIRECTORY | O_CLOEXEC);
  struct live_image live = {.folder = -1};
  if (has_room && folder >= 0 && live_image_open(&live, folder, O_RDONLY) &&
      free_memory_measure(&live,
                          CLAMP(elapsed / LIMIT_DIVISOR, LEAST_CPU_LIMIT, FREE_MEMORY_CPU_LIMIT),
                          client_time(self), self->free_memory.rows))
    self->free_memory.slack = mp_excess(slack, unwalked_in(self->free_memory.rows));
  live_image_close(&live);
  *spent += (uint64_t)(own_cpu_time() - began);
}
