#include "collect/client_idle.h"

#include "collect/client_steps.h"
#include "collect/idle_meter.h"
#include "ledger/idle_layout.h"

enum {
  // Watched blocks take at most 2/16 of vm.max_map_count, and marked mappings 1/16.
  REGION_DIVISOR = 16,
  // Periods are made longer until their readings take this fraction of the time. Readings for
  // profiles have as much again.
  TIME_DIVISOR = 50,
  // The first period begins after this fraction of the threshold, when many programs have started
  // up.
  START_DIVISOR = 4,
  RETRY_MILLISECONDS = 10,
  MOST_FAILURES = 3, // A reading also fails while the process ends, or its main thread does.
};

// Times are by client_time().
struct client_idle {
  struct idle_meter *meter;
  uint64_t period_end, next_refresh;
  unsigned failures;
  enum memprof_idle_status failure;
};

void client_ask_for_watches(struct client *self) {
  if (self->recording->idle_threshold && !can_be_swapped(self->monitor.folder))
    self->ledger.header->idle.capacity =
        (uint32_t)MIN(most_regions() / REGION_DIVISOR, MP_WATCH_LIMIT);
}

const char *client_idle_refusal(const struct client *self) {
  const struct mp_ledger_header *header = self->ledger.header;
  if (MP_LOAD(header->run.flags) & MEMPROF_RUN_COUNTED_ACCESSES)
    return "it was built with -fmemory-profile, and counts its accesses itself";
  if (!MP_LOAD(header->idle.is_refused))
    return NULL;
  return self->is_attached
             ? "a watched block is in a larger size class, so a sized release after detaching "
               "could corrupt this allocator's heap; start the program with `memprof run`"
             : "only the shared libraries of glibc, jemalloc, tcmalloc and mimalloc can safely "
               "give a block pages of its own, and only as the program's one allocator";
}

static struct client_idle *state_of(struct client *self) {
  const uint64_t threshold = self->recording->idle_threshold;
  if (threshold && !self->idle) {
    self->idle = g_new0(struct client_idle, 1);
    self->idle->meter = idle_meter_new(threshold);
    self->idle->period_end = threshold / START_DIVISOR;
  }
  return self->idle;
}

// Ends the measuring. Each kind of failure is told once, since a run may have many processes.
static void give_up(struct client *self, enum memprof_idle_status failure, const char *reason) {
  static unsigned told; // A bit for each failure. It needs no ordering.
  self->idle->failure = failure;
  MP_STORE(self->ledger.header->idle.capacity, 0);
  if (g_atomic_int_or(&told, 1U << failure) & 1U << failure)
    return;
  g_autofree char *message =
      g_strdup_printf("--idle cannot work for pid %d: %s", self->monitor.id, reason);
  self->recording->warn(message);
}

static void check_refusal(struct client *self) {
  const char *refusal = client_idle_refusal(self);
  if (refusal && !self->idle->failure)
    give_up(self, MEMPROF_IDLE_ALLOCATOR, refusal);
}

// Once the process has announced its end, the memory may be the next program's.
static bool is_running(const struct client *self) {
  const struct mp_ledger_header *header = self->ledger.header;
  return MP_ACQUIRE(header->run.identity) && !MP_ACQUIRE(header->run.end) &&
         !MP_LOAD(self->is_replaced) && !MP_LOAD(self->is_released);
}

// Takes a reading. Returns false on failure, and otherwise how long to wait for the next.
static bool take_reading(struct client *self, bool ends_period, uint64_t *rest) {
  const gint64 began = own_cpu_time();
  const bool is_done = idle_meter_read(self->idle->meter, &self->monitor, &self->ledger,
                                       client_time(self), ends_period);
  *rest = (uint64_t)(own_cpu_time() - began) * TIME_DIVISOR / 1000;
  return is_done;
}

static void end_period(struct client *self) {
  struct client_idle *idle = self->idle;
  uint64_t rest;
  if (can_be_swapped(self->monitor.folder)) {
    give_up(self, MEMPROF_IDLE_SWAP, "it can be swapped out");
  } else if (!MP_LOAD(self->ledger.header->idle.flush_area)) {
    idle->period_end = client_time(self) + self->recording->idle_threshold / START_DIVISOR + 1;
  } else if (take_reading(self, true, &rest)) {
    idle->failures = 0;
    // One more, since the time is rounded down.
    idle->period_end = client_time(self) + MAX(self->recording->idle_threshold, rest) + 1;
  } else if (++idle->failures < MOST_FAILURES) {
    idle->period_end = client_time(self) + MAX(RETRY_MILLISECONDS, rest);
  } else if (client_poll_rss(self)) {
    give_up(self, MEMPROF_IDLE_NO_ACCESS,
            "no permission for its smaps, clear_refs and mem in /proc; run memprof as root");
  } else {
    idle->period_end = client_time(self) + self->recording->idle_threshold;
  }
}

uint64_t client_attend_to_idle(struct client *self) {
  const struct client_idle *idle = state_of(self);
  if (!idle || !is_running(self))
    return UINT64_MAX;
  check_refusal(self);
  if (!idle->failure && client_time(self) >= idle->period_end)
    end_period(self);
  return idle->failure ? UINT64_MAX : idle->period_end;
}

// The last profile always gets a reading. So does any other that the process itself asks for.
void client_refresh_idle(struct client *self) {
  struct client_idle *idle = state_of(self);
  if (!idle || !is_running(self) || idle->failure || !MP_LOAD(self->ledger.header->idle.flush_area))
    return;
  uint64_t rest;
  if (client_time(self) >= idle->period_end) {
    end_period(self);
  } else if (self->is_in_dump || MP_LOAD(self->is_sample_wanted) ||
             client_time(self) >= idle->next_refresh) {
    take_reading(self, false, &rest);
    idle->next_refresh = client_time(self) + rest;
  }
}

void client_add_idle(struct client *self, struct taken_snapshot *taken, GString *chunks) {
  const struct client_idle *idle = state_of(self);
  if (!idle)
    return;
  check_refusal(self);
  idle_meter_write(idle->meter, taken, idle->failure, chunks);
  taken->snapshot.source.more_chunks = chunks->str;
  taken->snapshot.source.more_chunks_size = chunks->len;
}

void client_drop_idle(struct client *self) {
  if (self->idle)
    idle_meter_free(self->idle->meter);
  g_clear_pointer(&self->idle, g_free);
}
