#include "collect/client_steps.h"

#include "collect/client_idle.h"
#include "protocol/run_record.h"
#include "resident/dump_schedule.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

// How often to check whether a process that has announced its end is gone, where nothing wakes us.
enum { END_CHECK_MILLISECONDS = 4 };

static void announce(uint32_t *word, uint32_t value) {
  MP_RELEASE(*word, value);
  syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL);
}

void client_ask_for_file(struct client *self) {
  MP_RELEASE(self->is_file_wanted, true);
  liveness_page_wake(self->liveness_page);
}

// The acquire pairs with the release in client_attend().
void client_await_rss_sample(struct client *self) {
  MP_STORE(self->is_sample_wanted, true);
  liveness_page_wake(self->liveness_page);
  for (const gint64 deadline = g_get_monotonic_time() + CLIENT_TIMEOUT;
       MP_ACQUIRE(self->is_sample_wanted) && !MP_LOAD(self->is_over) &&
       g_get_monotonic_time() < deadline;)
    g_usleep(1000);
}

bool client_has_answered(const struct client *self) {
  return MP_LOAD(self->is_over) || !MP_ACQUIRE(self->is_file_wanted);
}

void client_add_path(const struct client *self, GPtrArray *paths) {
  const char *name = MP_ACQUIRE(self->wanted_name);
  if (name && !MP_LOAD(self->is_over))
    g_ptr_array_add(paths, g_build_filename(self->recording->folder, name, NULL));
}

// The load pairs with the store in send_request() in runtime/collector_client.c.
bool client_is_abandoned(const struct client *self) {
  const struct mp_requests *requests = &self->ledger.header->requests;
  const uint32_t abandoned = __atomic_load_n(&requests->abandoned, __ATOMIC_SEQ_CST);
  return abandoned && abandoned == MP_LOAD(requests->asked);
}

static void answer_poll(struct client *self) {
  struct mp_requests *requests = &self->ledger.header->requests;
  const uint32_t asked = __atomic_load_n(&requests->polls_asked, __ATOMIC_SEQ_CST);
  if (asked == self->polls_answered)
    return;
  const enum mp_rss_trigger trigger =
      CLAMP(MP_LOAD(requests->trigger), MP_RSS_RELEASE, MP_RSS_DUMP);
  self->is_in_dump |= trigger == MP_RSS_DUMP;
  client_measure(self, trigger);
  if (trigger == MP_RSS_DUMP)
    MP_STORE(requests->filters, (uint32_t)monitor_most_filters(&self->monitor) + 1);
  announce(&requests->polls_taken, self->polls_answered = asked);
}

// Answers a request for a leak scan. The load pairs with the increment in mp_collector_scan().
static void answer_scan(struct client *self) {
  struct mp_requests *requests = &self->ledger.header->requests;
  const uint32_t asked = MP_ACQUIRE(requests->scans_asked);
  if (asked == self->scans_answered)
    return;
  client_scan(self);
  announce(&requests->scans_done, self->scans_answered = asked);
}

// Answers a request for an inspection. The load pairs with mp_collector_inspect().
static void answer_inspection(struct client *self) {
  struct mp_inspection_requests *requests = &self->ledger.header->inspections;
  const uint32_t asked = MP_ACQUIRE(requests->asked);
  if (asked == self->kept.answered)
    return;
  client_inspect_as_asked(self);
  announce(&requests->done, self->kept.answered = asked);
}

// Takes a frozen snapshot. Returns NULL when out of memory.
static struct taken_snapshot *gather(struct client *self, bool is_requested) {
  answer_poll(self);
  client_store_command(self, true);
  if (!is_requested && !self->is_checkpointing)
    client_refresh_idle(self);
  if (!client_has_room_for(self, LEDGERS_FOR_COPY, 0))
    return NULL;
  struct taken_snapshot *taken = shared_ledger_take(&self->ledger, true, client_time(self));
  if (taken)
    client_add_scan(self, taken);
  if (taken && !is_requested && !taken->snapshot.run.end) // A new leak scan may be half done.
    mp_run_withdraw_leak_scan(&taken->snapshot.run);
  return taken;
}

int client_write_now(struct client *self, struct taken_snapshot *taken, bool is_kept) {
  struct mp_requests *requests = &self->ledger.header->requests;
  __atomic_store_n(&requests->is_busy, self->is_checkpointing ? MP_BUSY_BRIEFLY : MP_BUSY,
                   __ATOMIC_SEQ_CST);
  const bool is_requested = taken;
  taken = taken ?: gather(self, false);
  const int error = taken ? client_write_file(self, taken, is_kept, is_requested) : ENOMEM;
  g_clear_pointer(&taken, taken_snapshot_free);
  MP_STORE(requests->is_busy, MP_NOT_BUSY);
  client_note_profile(self);
  return error;
}

static void serve(struct client *self, int error) {
  struct mp_requests *requests = &self->ledger.header->requests;
  requests->error = error;
  announce(&requests->served, self->answered);
}

// Answers a dump request. The process's threads are paused until the figures are copied, so that is
// done at once, and the file is written in a later step.
static void answer(struct client *self, uint32_t request) {
  struct mp_requests *requests = &self->ledger.header->requests;
  const bool wants_file = MP_LOAD(requests->wants_file) && !client_is_abandoned(self);
  self->answered = request;
  self->is_in_dump = false;
  g_clear_pointer(&self->requested, taken_snapshot_free);
  client_poll_rss(self);
  if (wants_file && !(self->requested = gather(self, true)))
    serve(self, ENOMEM);
  const uint64_t end = MP_ACQUIRE(self->ledger.header->run.end);
  if (!self->recording->may_be_killed || wants_file ||
      (end != MEMPROF_END_EXIT && end != MEMPROF_END_SIGNAL))
    announce(&requests->gathered, request);
}

// Whether the process is ending, and answer() has left it waiting until its profile is written.
static bool is_kept_waiting(const struct client *self) {
  return self->recording->may_be_killed &&
         MP_LOAD(self->ledger.header->requests.gathered) != self->answered;
}

static bool can_write_snapshot(const struct client *self) {
  const struct mp_ledger_header *header = self->ledger.header;
  return !MP_ACQUIRE(header->run.end) && MP_ACQUIRE(header->run.identity) &&
         !MP_LOAD(header->is_written);
}

static uint64_t period_of(const struct client *self) {
  return self->recording->period ?: 1000 * (uint64_t)MP_LOAD(self->ledger.header->dump_interval);
}

static uint64_t next_timed_snapshot(const struct client *self) {
  const uint64_t period = period_of(self);
  return period && can_write_snapshot(self) ? self->next_dump ?: period : UINT64_MAX;
}

// Writes a snapshot for which no process waits, so that only a message can tell of a failure. A
// full disk fails for every process and period, so the same cause is told once a minute at most.
static int write_or_warn(struct client *self, bool is_kept) {
  static GMutex lock; // Guards the next two.
  static int last_error;
  static gint64 quiet_until;
  const int error = client_write_now(self, NULL, is_kept);
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  if (error && (error != last_error || g_get_monotonic_time() >= quiet_until)) {
    g_autofree char *message =
        g_strdup_printf("%s: cannot write a snapshot of pid %d: %s; recording goes on",
                        self->recording->folder, self->monitor.id, g_strerror(error));
    self->recording->warn(message);
    last_error = error;
    quiet_until = g_get_monotonic_time() + 60L * G_USEC_PER_SEC;
  }
  return error;
}

void client_write_snapshot(struct client *self) {
  const bool keeps_dumps = MP_LOAD(self->ledger.header->keeps_dumps);
  if (self->requested)
    serve(self, client_write_now(self, g_steal_pointer(&self->requested), keeps_dumps));
  if (is_kept_waiting(self)) {
    write_or_warn(self, false);
    announce(&self->ledger.header->requests.gathered, self->answered);
  }
  const uint64_t now = client_time(self);
  if (now >= next_timed_snapshot(self)) {
    client_measure(self, MP_RSS_DUMP);
    write_or_warn(self, self->recording->period || keeps_dumps);
    const uint64_t period = period_of(self) ?: 1; // Dumps stay on multiples of the period.
    self->next_dump = mp_next_timed_dump(now - now % period + period, now, client_time(self));
  }
  if (MP_ACQUIRE(self->is_file_wanted)) {
    if (can_write_snapshot(self) && write_or_warn(self, false))
      MP_RELEASE(self->wanted_name, NULL); // The file is not current.
    MP_RELEASE(self->is_file_wanted, false);
  }
  if (can_write_snapshot(self) && client_is_checkpoint_due(self))
    client_write_checkpoint(self);
  self->need = CLIENT_NO_FILE;
  self->due = 0;
}

bool client_is_asked(const struct client *self) {
  const struct mp_requests *requests = &self->ledger.header->requests;
  return self->need != CLIENT_LAST_FILE &&
         (MP_LOAD(requests->asked) != self->answered ||
          MP_LOAD(requests->scans_asked) != self->scans_answered ||
          MP_LOAD(self->ledger.header->limit_notice.checks_asked) != self->limit.checks_answered ||
          MP_LOAD(self->ledger.header->inspections.asked) != self->kept.answered ||
          MP_LOAD(requests->polls_asked) != self->polls_answered || MP_LOAD(self->is_replaced) ||
          MP_LOAD(self->is_released) || MP_LOAD(self->is_sample_wanted) ||
          (MP_LOAD(self->is_file_wanted) && self->need == CLIENT_NO_FILE));
}

static void conclude(struct client *self) {
  g_clear_pointer(&self->requested, taken_snapshot_free);
  self->status = self->has_ended ? monitor_wait_status(&self->monitor) : -1;
  self->ended = client_time(self);
  client_check_oom_kill(self);
  self->need = CLIENT_LAST_FILE;
  self->due = G_MAXINT64;
  MP_STORE(self->is_over, true);
}

// The steps for sleeping processes are delayed to multiples of these microseconds, so that one
// wake-up serves many.
static uint64_t batch_spacing(size_t client_count) {
  return (uint64_t)128 << mp_log2(MIN(client_count, 512));
}

void client_attend(struct client *self, size_t client_count) {
  struct mp_ledger_header *header = self->ledger.header;
  const uint32_t asked = MP_ACQUIRE(header->requests.asked);
  const bool is_released = MP_ACQUIRE(self->is_released);
  self->has_ended = MP_ACQUIRE(self->is_replaced) || monitor_await_end(&self->monitor, 0);
  if (!self->has_ended) {
    answer_poll(self);
    answer_scan(self);
    answer_inspection(self);
  }
  if (!self->has_ended && asked != self->answered)
    answer(self, asked);
  if (self->has_ended || is_released) {
    conclude(self);
    return;
  }

  if (MP_LOAD(self->is_sample_wanted)) {
    client_measure(self, MP_RSS_DUMP);
    MP_RELEASE(self->is_sample_wanted, false);
  }
  if (client_check_limit(self)) {
    client_poll_rss(self);
    announce(&header->limit_notice.checks_done, self->limit.checks_answered);
  }
  const uint64_t now = client_time(self), end = MP_ACQUIRE(header->run.end);
  if (now >= self->next_poll) {
    client_poll_on_time(self, now, client_count);
    if (!self->is_asleep)
      registry_update_pending(self->registry, header, false);
    client_inspect_if_due(self, now);
    client_inspect_at_rss(self, false);
    self->next_poll = now + mp_rss_poll_spacing(now, client_count);
  }
  const uint64_t snapshot = next_timed_snapshot(self);
  const bool needs_file = self->requested || is_kept_waiting(self) || now >= snapshot ||
                          MP_ACQUIRE(self->is_file_wanted) ||
                          (can_write_snapshot(self) && client_is_checkpoint_due(self));
  uint64_t due = needs_file ? self->next_poll : MIN(self->next_poll, snapshot);
  due = mp_min(due, client_attend_to_idle(self));
  if (self->limit.reading.limit || self->limit.next_check <= now)
    due = MIN(due, self->limit.next_check);
  // Without a pidfd, nothing wakes us when the process has ended.
  if (self->monitor.handle < 0 && (end == MEMPROF_END_EXIT || end == MEMPROF_END_SIGNAL))
    due = MIN(due, now + END_CHECK_MILLISECONDS);
  self->need = needs_file ? CLIENT_SNAPSHOT : CLIENT_NO_FILE;
  self->due = self->began + (gint64)due * 1000;
  if (self->is_asleep)
    self->due = (gint64)mp_round_up((uint64_t)self->due, batch_spacing(client_count));
}

int client_run(struct client *self) {
  self->began = g_get_monotonic_time();
  for (;;) {
    const uint32_t wake_count = liveness_page_wake_count(self->liveness_page);
    liveness_page_heartbeat(self->liveness_page);
    client_attend(self, 1);
    const uint64_t end = MP_ACQUIRE(self->ledger.header->run.end);
    if (self->need == CLIENT_LAST_FILE)
      return client_finish(self, true);
    if (self->need == CLIENT_SNAPSHOT)
      client_write_snapshot(self);
    else if (end == MEMPROF_END_EXIT || end == MEMPROF_END_SIGNAL)
      monitor_await_end(&self->monitor, END_CHECK_MILLISECONDS);
    else
      liveness_page_wait(self->liveness_page, wake_count, self->due - g_get_monotonic_time());
  }
}
