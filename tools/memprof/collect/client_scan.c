// Does the leak scan for a client that waits in a dump, and keeps the rows for its profile.

#include "collect/client_steps.h"

#include "collect/folder.h"
#include "protocol/run_record.h"
#include "waste/recorded_waste.h"

#include <fcntl.h>
#include <sys/sysinfo.h>
#include <unistd.h>

// Keeps the scan's rows. Returns false when out of memory.
static bool keep_rows(struct client *self, const struct spill_array *rows) {
  self->scan_rows = name_threads_in_rows(self->ledger.header, rows->items, rows->count);
  self->scan_row_count = self->scan_rows ? rows->count : 0;
  return self->scan_rows;
}

// Runs the scan. One that finds retainers finds types too, and appends them to `chunks`.
static void scan_with_types(struct client *self, struct live_scan *scan, GString *chunks) {
  if (!scan->recorded.wants_retention) {
    live_scan_run(scan);
    return;
  }
  self->typer = self->typer ?: typer_new();
  if (scan->recorded.is_inspection)
    scan_with_waste(self->typer, scan, chunks);
  else
    scan_typing_run(&(struct scan_typing){.typer = self->typer}, scan, chunks);
}

static bool is_swap_in_use(void) {
  struct sysinfo system;
  return sysinfo(&system) || system.freeswap != system.totalswap;
}

// Returns the memory map from the start of the dump that is under way, or NULL. An old one is not
// used if the kernel may have swapped pages out meanwhile.
static const struct mp_list *regions_of_dump(const struct client *self) {
  enum { LONGEST_AGE = 100 }; // Milliseconds.
  const struct client_dump_map *map = &self->dump_map;
  return map->regions.count && map->poll == MP_LOAD(self->ledger.header->requests.polls_asked) &&
                 (client_time(self) - map->time <= LONGEST_AGE || !is_swap_in_use())
             ? &map->regions
             : NULL;
}

// Adds the modules and the threads, which are needed only for retainers and to stop the process.
static void complete_image(const struct client *self, struct live_image *live) {
  live_image_refresh(live);
  live_image_open_threads(live, self->monitor.id, self->monitor.folder, self->monitor.handle);
}

// Runs the scan in the open process. For a dump, it first reads the call at `scan_call`.
static void scan_image(struct client *self, struct live_scan *scan, struct mp_scan_call *call,
                       GString *chunks) {
  if (!call) {
    complete_image(self, scan->live);
    scan_with_types(self, scan, chunks);
  } else if (image_read(&scan->live->image, MP_LOAD(self->ledger.header->requests.scan_call), call,
                        sizeof *call)) {
    scan->call = call;
    scan->facts = call->facts;
    // An inspection of a larger heap has the retainers already.
    scan->recorded.wants_retention =
        scan->recorded.is_inspection || (call->wants_retention && !self->kept.rows);
    if (scan->recorded.wants_retention || !call->are_others_stopped)
      complete_image(self, scan->live);
    scan_with_types(self, scan, chunks);
    self->scan_chunks = g_string_new_len(chunks->str, (gssize)chunks->len);
    if (!keep_rows(self, &scan->recorded.scan.rows))
      recorded_fail(&scan->recorded, MEMPROF_MARKING_NO_MEMORY);
  }
}

// Implements client_run_scan(). `call` is room for the call of a dump, or NULL outside one.
static void run_scan(struct client *self, struct live_scan *scan, struct mp_scan_call *call,
                     enum memprof_inspection_cause cause) {
  const struct process_monitor *monitor = &self->monitor;
  const char *const folders[] = {g_get_tmp_dir(), "/var/tmp", self->recording->folder, NULL};
  g_auto(folder_descriptor) folder =
      openat(monitor->folder, *monitor->thread ? monitor->thread : ".", O_DIRECTORY | O_CLOEXEC);
  g_autoptr(GString) chunks = g_string_new(NULL);
  struct live_image live = {.folder = -1};
  struct recorded_scan *recorded = &scan->recorded;
  live.known_regions = call ? regions_of_dump(self) : NULL;
  struct mapped_ledger *ledger =
      (live.known_regions ? shared_ledger_map_unchanging : shared_ledger_map)(&self->ledger);
  recorded->scan.outcome = recorded->scan.retention = MEMPROF_MARKING_NO_ACCESS;
  self->kept.began = client_time(self);
  if (ledger && folder >= 0 && live_image_open_memory(&live, folder, O_RDONLY)) {
    scan->live = &live;
    recorded->folders = folders;
    recorded->ledger = &ledger->view;
    recorded->ledger_size = ledger->size;
    scan_image(self, scan, call, chunks);
  }
  if (recorded->is_inspection)
    client_keep_inspection(self, recorded, chunks, cause);
  recorded_close(recorded);
  if (scan->live)
    live_image_close(g_steal_pointer(&scan->live));
  recorded->folders = NULL;
  g_clear_pointer(&ledger, mapped_ledger_free);
}

void client_run_scan(struct client *self, struct live_scan *scan,
                     enum memprof_inspection_cause cause) {
  run_scan(self, scan, NULL, cause);
}

void client_scan(struct client *self) {
  struct mp_requests *requests = &self->ledger.header->requests;
  struct live_scan scan = {.recorded.is_inspection = client_wants_inspection(self)};
  struct mp_scan_call call;
  client_drop_scan(self);
  run_scan(self, &scan, &call, MEMPROF_INSPECTED_NEAR_PEAK);
  mp_list_drop(&self->dump_map.regions);
  requests->scan_has_rows = self->scan_row_count != 0;
  requests->scan_outcome = scan.recorded.scan.outcome;
  requests->retention_outcome = scan.recorded.scan.retention;
}

void client_drop_scan(struct client *self) {
  g_clear_pointer(&self->scan_rows, g_free);
  self->scan_row_count = 0;
  if (self->scan_chunks)
    g_string_free(g_steal_pointer(&self->scan_chunks), TRUE);
}

// The process says which scan its figures belong to. If that is not our last, they are absent.
void client_add_scan(const struct client *self, struct taken_snapshot *taken) {
  const uint32_t wanted = MP_LOAD(self->ledger.header->requests.scan_in_use);
  if (wanted && (wanted != self->scans_answered || !self->scan_rows ||
                 !taken_snapshot_set_retainers(taken, self->scan_rows, self->scan_row_count)))
    mp_run_withdraw_leak_scan(&taken->snapshot.run);
  else if (wanted)
    taken->scan_chunks = g_string_new_len(self->scan_chunks->str, (gssize)self->scan_chunks->len);
}
