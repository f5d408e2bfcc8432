#include "profile/inspection.h"

#include "support/units.h"

void inspection_add_facts(struct inspection *inspection, struct memprof_inspection added) {
  struct memprof_inspection *sum = &inspection->facts;
  sum->flags |= added.flags;
  add_to(&sum->process_count, MAX(added.process_count, 1));
  sum->stopped_time = MAX(sum->stopped_time, added.stopped_time);
  add_to(&sum->unwalked, added.unwalked);
  add_to(&sum->unreadable, added.unreadable);
  add_to(&sum->threads_without_registers, added.threads_without_registers);
  add_to(&sum->unreached_bytes, added.unreached_bytes);
  add_to(&sum->unreached_blocks, added.unreached_blocks);
  add_to(&sum->cached, added.cached);
  if (!*sum->unknown_version)
    memcpy(sum->unknown_version, added.unknown_version, sizeof sum->unknown_version - 1);
}

// Adds the bytes of one bin to another.
static void add_bytes(struct memprof_bin *sum, const struct memprof_bin *added) {
  add_to(&sum->used, added->used);
  add_to(&sum->free, added->free);
  add_to(&sum->returnable, added->returnable);
}

void inspection_add_bin(struct inspection *inspection, const struct memprof_bin *added) {
  struct memprof_bin key = {.used = 0};
  memcpy(key.allocator, added->allocator, strnlen(added->allocator, sizeof key.allocator - 1));
  memcpy(key.name, added->name, strnlen(added->name, sizeof key.name - 1));
  inspection->bins = inspection->bins ?: g_array_new(FALSE, FALSE, sizeof key);
  const uint32_t number = index_intern(&inspection->bin_index, inspection->bins, &key,
                                       offsetof(struct memprof_bin, used));
  add_bytes(&g_array_index(inspection->bins, struct memprof_bin, number), added);
}

// Adds the facts of an inspection that the collector has kept.
static void add_kept(struct memprof_kept_inspection *sum, struct memprof_kept_inspection added) {
  add_to(&sum->process_count, added.process_count);
  sum->outcome = sum->outcome > MEMPROF_MARKING_DONE ? sum->outcome : added.outcome;
  sum->cause = MAX(sum->cause, added.cause);
  sum->time = MAX(sum->time, added.time);
  add_to(&sum->heap_bytes, added.heap_bytes);
  add_to(&sum->heap_blocks, added.heap_blocks);
  add_to(&sum->attempts, added.attempts);
  add_to(&sum->time_taken, added.time_taken);
}

void inspection_read(struct inspection *inspection, const struct raw_parts *parts) {
  if (parts->kept_inspection.count)
    add_kept(&inspection->kept,
             RAW_ROW(&parts->kept_inspection, struct memprof_kept_inspection, 0));
  if (!parts->inspection.count)
    return;
  inspection_add_facts(inspection, RAW_ROW(&parts->inspection, struct memprof_inspection, 0));
  for (size_t row = 0; row < parts->bins.count; row++)
    inspection_add_bin(inspection, &RAW_ROW(&parts->bins, struct memprof_bin, row));
}

void inspection_clear(struct inspection *inspection) {
  g_clear_pointer(&inspection->bins, g_array_unref);
  g_clear_pointer(&inspection->labels, g_array_unref);
  g_clear_pointer(&inspection->stack_types, g_array_unref);
  g_clear_pointer(&inspection->waste, g_array_unref);
  index_clear(&inspection->waste_index);
  index_clear(&inspection->bin_index);
  index_clear(&inspection->label_index);
}

struct memprof_bin inspection_bin_total(const struct inspection *inspection) {
  struct memprof_bin total = {.used = 0};
  for (size_t number = 0; inspection->bins && number < inspection->bins->len; number++)
    add_bytes(&total, &g_array_index(inspection->bins, struct memprof_bin, number));
  return total;
}
