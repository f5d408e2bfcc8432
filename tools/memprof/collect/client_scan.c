// Does the leak scan for a client that waits in a dump, and keeps the rows for its profile.

#include "collect/client_steps.h"

#include "collect/folder.h"
#include "heap/live_scan.h"
#include "protocol/run_record.h"

#include <fcntl.h>
#include <unistd.h>

// Keeps the scan's rows. Returns false when out of memory.
static bool keep_rows(struct client *self, const struct spill_array *rows) {
  self->scan_rows = name_threads_in_rows(self->ledger.header, rows->items, rows->count);
  self->scan_row_count = self->scan_rows ? rows->count : 0;
  return self->scan_rows;
}

// Scans the open process, and stores the outcome in its requests.
static void scan_image(struct client *self, struct live_image *live) {
  struct mp_requests *requests = &self->ledger.header->requests;
  const char *const folders[] = {g_get_tmp_dir(), "/var/tmp", self->recording->folder, NULL};
  struct mp_scan_call call;
  if (!image_read(&live->image, MP_LOAD(requests->scan_call), &call, sizeof call))
    return;
  struct mapped_ledger *ledger = shared_ledger_map(&self->ledger);
  if (!ledger)
    return;
  struct live_scan scan = {{.folders = folders,
                            .wants_retention = call.wants_retention,
                            .ledger = &ledger->view,
                            .ledger_size = ledger->size},
                           live,
                           call.facts,
                           .call = &call};
  live_scan_run(&scan);
  if (!keep_rows(self, &scan.recorded.scan.rows))
    recorded_fail(&scan.recorded, MEMPROF_MARKING_NO_MEMORY);
  requests->scan_outcome = scan.recorded.scan.outcome;
  requests->retention_outcome = scan.recorded.scan.retention;
  recorded_close(&scan.recorded);
  mapped_ledger_free(ledger);
}

void client_scan(struct client *self) {
  struct mp_requests *requests = &self->ledger.header->requests;
  const struct process_monitor *monitor = &self->monitor;
  g_auto(folder_descriptor) folder =
      openat(monitor->folder, *monitor->thread ? monitor->thread : ".", O_DIRECTORY | O_CLOEXEC);
  struct live_image live = {.folder = -1};
  client_drop_scan(self);
  requests->scan_outcome = requests->retention_outcome = MEMPROF_MARKING_NO_ACCESS;
  if (folder < 0 || !live_image_open(&live, folder, O_RDONLY))
    return;
  live_image_open_threads(&live, monitor->id, monitor->folder, monitor->handle);
  scan_image(self, &live);
  live_image_close(&live);
}

void client_drop_scan(struct client *self) {
  g_clear_pointer(&self->scan_rows, g_free);
  self->scan_row_count = 0;
}

// The process says which scan its figures belong to. If that is not our last, they are absent.
void client_add_scan(const struct client *self, struct taken_snapshot *taken) {
  const uint32_t wanted = MP_LOAD(self->ledger.header->requests.scan_in_use);
  if (wanted && (wanted != self->scans_answered || !self->scan_rows ||
                 !taken_snapshot_set_retainers(taken, self->scan_rows, self->scan_row_count)))
    mp_run_withdraw_leak_scan(&taken->snapshot.run);
}
