// Inspects a client's heap while it runs, keeps the result for the largest heap, and adds that to
// each of the client's later profiles. runtime/peak_inspection.h says when the process asks for it.

#include "collect/client_steps.h"

#include "ledger/reading.h"
#include "profile/inspection_chunks.h"

enum {
  // Inspections that the heap's growth does not pay for may take a tenth of the run.
  TIME_SHARE_DIVISOR = 10,
  LEAST_REST = 250,    // Milliseconds after an inspection, and for the heap to count as steady.
  STEADY_DIVISOR = 64, // A heap that changes by less than this part of itself is steady.
  MOST_FAILURES = 3,   // In a row. Each may have held the process for a second.
};
// The arrays and buffers that a scan keeps in memory, however large the heap is.
#define LEAST_SCAN_MEMORY (5 * MP_MIB)
#define USUAL_OTHER_MEMORY (16 * MP_MIB) // Code, stacks and globals, which the base cost covers.

static uint64_t heap_size(const struct client *self) {
  struct mapped_ledger *ledger = shared_ledger_map(&self->ledger);
  if (!ledger)
    return 0;
  size_t steps = ledger->size / sizeof(struct mp_thread_totals);
  const int64_t size = mp_heap_size_now(&ledger->view, &ledger->view.header->malloc, &steps).bytes;
  mapped_ledger_free(ledger);
  return (uint64_t)MAX(size, 0);
}

static bool is_lost_row(const struct memprof_holder *row) {
  return row->kind <= MEMPROF_HOLDER_LOST_WITH;
}

// Appends the rows of either the lost or the reachable blocks to `to`, and renumbers their parents.
static void append_rows(GArray *to, size_t count, struct memprof_holder (*row_at)(void *, size_t),
                        void *rows, bool wants_lost) {
  g_autofree uint32_t *numbers = g_new0(uint32_t, count + 1);
  for (size_t index = 0; index < count; index++) {
    struct memprof_holder row = row_at(rows, index);
    if (is_lost_row(&row) != wants_lost || row.parent > index)
      continue;
    row.parent = numbers[row.parent];
    numbers[index + 1] = g_array_append_val(to, row)->len;
  }
}

static struct memprof_holder row_in_array(void *rows, size_t index) {
  return ((const struct memprof_holder *)rows)[index];
}

bool client_wants_inspection(const struct client *self) {
  return self->recording->inspects && heap_size(self) >= self->kept.facts.heap_bytes;
}

void client_keep_inspection(struct client *self, struct recorded_scan *scan, const GString *chunks,
                            enum memprof_inspection_cause cause) {
  struct kept_inspection *kept = &self->kept;
  kept->facts.attempts++;
  if (!kept->facts.process_count)
    kept->facts.outcome = scan->scan.outcome;
  if (scan->scan.outcome != MEMPROF_MARKING_DONE ||
      (cause != MEMPROF_INSPECTED_AT_RSS && scan->counted_bytes < kept->facts.heap_bytes))
    return;
  const struct spill_array *found = &scan->scan.rows;
  g_autofree struct memprof_holder *rows =
      name_threads_in_rows(self->ledger.header, found->items, found->count);
  if (!rows)
    return;
  client_drop_inspection(self);
  kept->rows = g_array_new(FALSE, FALSE, sizeof *rows);
  append_rows(kept->rows, found->count, row_in_array, rows, false);
  kept->retention = scan->scan.retention;
  kept->chunks = g_string_new_len(chunks->str, (gssize)chunks->len);
  kept->facts = (struct memprof_kept_inspection){.process_count = 1,
                                                 .outcome = MEMPROF_MARKING_DONE,
                                                 .cause = cause,
                                                 .time = kept->began,
                                                 .heap_bytes = scan->counted_bytes,
                                                 .heap_blocks = scan->counted_blocks,
                                                 .attempts = kept->facts.attempts,
                                                 .time_taken = kept->facts.time_taken};
}

// Scans the process from outside. `freed` is a block that has left the store and is still intact.
static bool inspect(struct client *self, enum memprof_inspection_cause cause,
                    struct mp_freed_block freed) {
  struct mp_inspection_requests *requests = &self->ledger.header->inspections;
  struct kept_inspection *kept = &self->kept;
  struct live_scan scan = {
      {.wants_retention = true, .bounds_files = true, .is_inspection = true, .freed = freed},
      .facts = MP_LOAD(requests->facts),
      .leaves_waiting = true};
  const gint64 began = g_get_monotonic_time();
  const uint64_t size = heap_size(self);
  MP_STORE(requests->is_affordable, false);
  if (client_has_room_for(self, LEDGERS_FOR_COPY, LEAST_SCAN_MEMORY)) {
    client_run_scan(self, &scan, cause);
  } else {
    scan.recorded.scan.outcome = MEMPROF_MARKING_NO_MEMORY;
    client_keep_inspection(self, &scan.recorded, NULL, cause);
  }
  if (self->limit.reading.limit)
    client_release_memory(self);
  const bool is_done = scan.recorded.scan.outcome == MEMPROF_MARKING_DONE;
  const uint64_t taken = (uint64_t)(g_get_monotonic_time() - began) / 1000;
  kept->facts.time_taken += taken;
  kept->next_affordable = client_time(self) + MAX(taken * TIME_SHARE_DIVISOR, LEAST_REST);
  kept->failures = is_done ? 0 : kept->failures + 1;
  if (is_done)
    kept->inspected_size = MAX(MAX(size, kept->inspected_size), kept->facts.heap_bytes);
  MP_STORE(requests->is_refused, kept->failures >= MOST_FAILURES);
  MP_STORE(requests->extra_cost,
           mp_excess(client_poll_rss(self), 2 * scan.recorded.counted_bytes + USUAL_OTHER_MEMORY));
  // After a failure, the process may ask again at the same size.
  MP_STORE(requests->last_size,
           MAX(is_done ? MP_LOAD(requests->last_size) : 0, kept->facts.heap_bytes));
  return is_done;
}

// In a dump the process stops its threads itself, and two tracers would hinder each other.
bool client_inspect(struct client *self, enum memprof_inspection_cause cause) {
  const struct mp_ledger_header *header = self->ledger.header;
  return !self->is_attached && !self->is_in_dump && MP_ACQUIRE(header->run.identity) &&
         !MP_ACQUIRE(header->run.end) && inspect(self, cause, (struct mp_freed_block){0, 0, 0});
}

void client_inspect_as_asked(struct client *self) {
  if (self->recording->inspects)
    inspect(self, MEMPROF_INSPECTED_NEAR_PEAK, self->ledger.header->inspections.freed);
}

// A service may grow and then never free, and a killed process has no last scan. So a heap is also
// inspected once it has doubled, or has come to rest at a new height.
void client_inspect_if_due(struct client *self, uint64_t now) {
  struct kept_inspection *kept = &self->kept;
  if (!self->recording->inspects || now < MAX(kept->next_check, LEAST_REST))
    return;
  const uint64_t size = heap_size(self), last = kept->inspected_size,
                 margin = size / STEADY_DIVISOR;
  const bool is_affordable = now >= kept->next_affordable,
             is_steady = MAX(size, kept->checked_size) - MIN(size, kept->checked_size) <= margin,
             has_doubled = kept->next_check && size / 2 > last && !kept->failures;
  kept->next_check = now + LEAST_REST;
  kept->checked_size = size;
  MP_STORE(self->ledger.header->inspections.is_affordable, is_affordable);
  if (has_doubled || (is_affordable && is_steady && size > last + margin))
    client_inspect(self, MEMPROF_INSPECTED_NEAR_PEAK);
}

GString *client_add_inspection(const struct client *self, struct taken_snapshot *taken) {
  const struct kept_inspection *kept = &self->kept;
  struct mp_profile_source *source = &taken->snapshot.source;
  GString *chunks = g_string_new_len(source->more_chunks, (gssize)source->more_chunks_size);
  if (taken->scan_chunks && !kept->rows) {
    g_string_append_len(chunks, taken->scan_chunks->str, (gssize)taken->scan_chunks->len);
    source->more_chunks = chunks->str;
    source->more_chunks_size = chunks->len;
  }
  if (!kept->facts.attempts && !self->recording->inspects)
    return chunks;
  struct memprof_kept_inspection facts = kept->facts;
  facts.outcome = facts.outcome ?: MEMPROF_MARKING_NO_OCCASION;
  if (kept->rows) {
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct memprof_holder));
    append_rows(rows, source->retainer_count, source->retainer, source->stacks, true);
    append_rows(rows, kept->rows->len, row_in_array, kept->rows->data, false);
    g_clear_pointer(&taken->retainers, g_free);
    taken->snapshot.run.retention = kept->retention;
    if (!taken_snapshot_set_retainers(
            taken, (struct memprof_holder *)rows->data ?: &(struct memprof_holder){0}, rows->len)) {
      source->retainer_count = 0;
      taken->snapshot.run.marking = taken->snapshot.run.retention = MEMPROF_MARKING_NO_MEMORY;
    }
    g_string_append_len(chunks, kept->chunks->str, (gssize)kept->chunks->len);
  }
  add_chunk(chunks, MEMPROF_CHUNK_KEPT_INSPECTION, sizeof facts, &facts, sizeof facts);
  source->more_chunks = chunks->str;
  source->more_chunks_size = chunks->len;
  return chunks;
}

void client_drop_inspection(struct client *self) {
  g_clear_pointer(&self->kept.rows, g_array_unref);
  if (self->kept.chunks)
    g_string_free(g_steal_pointer(&self->kept.chunks), TRUE);
}
