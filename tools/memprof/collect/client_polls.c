// Reads a running client from outside, through /proc: its RSS and its command line.

#include "collect/client_steps.h"

#include "collect/client_idle.h"
#include "launch/arguments.h"

enum { ARGUMENTS_DELAY = 1000 }; // Milliseconds; see client_store_command().

// If the process has announced its end and not waited for us, it may have called exec already, and
// the poll would measure the next program.
uint64_t client_poll_rss(struct client *self) {
  char status[MP_STATUS_CAPACITY];
  *status = '\0';
  self->is_peak_current =
      !(client_is_abandoned(self) && MP_ACQUIRE(self->ledger.header->run.end)) &&
      monitor_poll_rss(&self->monitor, client_time(self), status);
  return self->rss = mp_rss_from_status(&self->ledger.header->resident, status);
}

void client_poll_first(struct client *self) {
  char status[MP_STATUS_CAPACITY];
  self->is_peak_current = monitor_poll_rss(&self->monitor, 0, status);
  self->rss = mp_rss_from_status(&self->ledger.header->resident, status);
  self->own_id = innermost_id(status) ?: self->monitor.id;
  self->next_poll = mp_rss_poll_spacing(0, 1);
}

// If the process is killed, the last copy is the one that its profile gets. In the first second the
// program may not yet have overwritten a password, so a routine copy then omits the arguments.
void client_store_command(struct client *self, bool is_for_file) {
  if (MP_ACQUIRE(self->ledger.header->run.identity))
    arguments_store(self->ledger.header, self->monitor.folder,
                    is_for_file || self->is_attached || client_time(self) >= ARGUMENTS_DELAY);
}

// The map must be open before the process is killed, since its root can no longer be found then.
static void search_for_perf_map(struct client *self, enum mp_rss_trigger trigger) {
  enum { SEARCH_PERIOD = 500 }; // Milliseconds.
  if (trigger != MP_RSS_DUMP && client_time(self) < self->next_perf_map_search)
    return;
  self->next_perf_map_search = client_time(self) + SEARCH_PERIOD;
  perf_map_open(&self->monitor.perf_map, self->monitor.folder, self->own_id);
}

static void keep_region(void *regions, const struct mp_region *region, uint32_t part) {
  MP_LIST_APPEND((struct mp_list *)regions, struct image_region_details, *region, part);
}

static void take_rss_sample(struct client *self, enum mp_rss_trigger trigger) {
  struct client_dump_map *map = &self->dump_map;
  const uint32_t poll = MP_LOAD(self->ledger.header->requests.polls_asked);
  const bool is_waiting_alone = trigger == MP_RSS_DUMP && self->is_in_dump &&
                                poll == self->polls_answered + 1 && self->monitor.has_one_thread;
  if (trigger == MP_RSS_DUMP)
    mp_list_drop(&map->regions);
  struct mapped_ledger *ledger =
      (is_waiting_alone ? shared_ledger_map_unchanging : shared_ledger_map)(&self->ledger);
  if (!ledger)
    return;
  const struct mp_rss_sample_job job = {&ledger->view,        ledger->size,
                                        self->monitor.folder, self->monitor.thread,
                                        client_time(self),    trigger};
  if (is_waiting_alone) {
    *map = (struct client_dump_map){.poll = poll, .time = job.now};
    if (!mp_rss_sample_take_visiting(&job, keep_region, &map->regions) || map->regions.has_failed)
      mp_list_drop(&map->regions);
  } else {
    mp_rss_sample_take(&job);
  }
  mapped_ledger_free(ledger);
}

// A process that does not run changes only by the kernel's doing, as when its pages are reclaimed.
// So with many clients, reading /proc is left out for most of its polls.
void client_poll_on_time(struct client *self, uint64_t now, size_t client_count) {
  const bool lacks_arguments = self->last_measured < ARGUMENTS_DELAY && now >= ARGUMENTS_DELAY;
  const bool was_asleep = self->is_asleep;
  self->is_asleep = !monitor_has_run(&self->monitor) && !lacks_arguments &&
                    now - self->last_measured < mp_rss_sleeper_spacing(client_count);
  if (self->is_asleep) {
    monitor_repeat_rss(&self->monitor, now);
    return;
  }
  self->last_measured = now;
  if (was_asleep) // It may have been moved to another group meanwhile.
    self->limit.next_check = now;
  if (!MP_ACQUIRE(self->ledger.header->run.end))
    client_measure(self, MP_RSS_TIMER);
}

// No sample is taken once the process has announced its end, since the memory may then be the next
// program's.
void client_measure(struct client *self, enum mp_rss_trigger trigger) {
  const struct mp_ledger_header *header = self->ledger.header;
  const uint64_t rss = client_poll_rss(self);
  search_for_perf_map(self, trigger);
  if (trigger != MP_RSS_RELEASE)
    client_store_command(self, false);
  if (!self->is_peak_current || MP_ACQUIRE(header->run.end) || !MP_ACQUIRE(header->run.identity))
    return;
  if (trigger == MP_RSS_TIMER
          ? mp_timed_rss_sample_is_due(&header->resident, rss, self->sample_cost,
                                       (uint64_t)(g_get_monotonic_time() - self->began))
          : mp_rss_sample_is_due(&header->resident, rss, trigger)) {
    const gint64 began = own_cpu_time();
    take_rss_sample(self, trigger);
    if (trigger == MP_RSS_TIMER)
      self->sample_cost.total += self->sample_cost.last = (uint64_t)(own_cpu_time() - began);
  }
  if (trigger == MP_RSS_DUMP)
    client_refresh_idle(self);
  // Walking the heap would make its pages look used.
  if (!self->recording->idle_threshold)
    client_measure_free_memory(self, trigger);
}
