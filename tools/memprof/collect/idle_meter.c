#include "collect/idle_meter.h"

#include "ledger/idle_layout.h"
#include "ledger/reading.h"
#include "profile/idle.h"
#include "profile/inspection_chunks.h"
#include "resident/extent_list.h"

#include <string.h>

// Threads that race for the last watches may each take one more than the limit.
enum { MOST_WATCHES = 4 * MP_WATCH_LIMIT };

// What the readings have shown of one watched block.
struct block_use {
  uint64_t serial;
  bool is_observed;  // The last reading found its region.
  bool is_in_period; // It was observed when the current period began.
  bool is_counted;   // In its stack's `blocks`.
  uint64_t absent;   // Its bytes without a page at that time.
  uint64_t idle;     // Bytes.
  uint64_t credited; // The milliseconds of this period that are in its stack's `time`.
  uint64_t credited_idle;
};

// The time for which the blocks of one mp_watched_stack were watched, and that without an access.
struct stack_time {
  uint64_t watched, idle;
  uint64_t blocks; // Those that add to `watched`.
};

// The resident bytes of one mapper's mappings.
struct mapper_use {
  uint64_t observed, idle, regions, idle_regions;
};

// The idle bytes of one mapping, or of adjacent ones that have the same mapper.
struct mapping_use {
  uint64_t idle;
};

struct idle_meter {
  struct memprof_idle facts;
  bool has_period;
  gint64 period_began, last_period_began; // By g_get_monotonic_time().
  // The first three are by a reference into the ledger, and the last by address.
  GHashTable *blocks, *stacks, *mappers, *mappings;
};

// One reading in progress.
struct reading {
  struct referenced_bits bits;
  const struct mapped_ledger *ledger;
  bool ends_period;
  uint64_t elapsed; // Of the current period.
};

static GHashTable *new_table(void) { return g_hash_table_new_full(NULL, NULL, NULL, g_free); }

// Returns the value for `key`, which starts as `size` zeros.
static void *value_in(GHashTable *table, uint64_t key, size_t size) {
  void *value = g_hash_table_lookup(table, (void *)key);
  if (!value)
    g_hash_table_insert(table, (void *)key, value = g_malloc0(size));
  return value;
}

struct idle_meter *idle_meter_new(uint64_t threshold) {
  struct idle_meter *meter = g_new(struct idle_meter, 1);
  *meter = (struct idle_meter){.facts.threshold = threshold,
                               .blocks = new_table(),
                               .stacks = new_table(),
                               .mappers = new_table(),
                               .mappings = new_table()};
  return meter;
}

void idle_meter_free(struct idle_meter *meter) {
  g_hash_table_unref(meter->blocks);
  g_hash_table_unref(meter->stacks);
  g_hash_table_unref(meter->mappers);
  g_hash_table_unref(meter->mappings);
  g_free(meter);
}

struct copied_watch {
  mp_ref ref;
  struct mp_watch watch;
};

static const struct mp_watch *original_of(const struct mp_ledger_view *view,
                                          const struct copied_watch *copy) {
  return mp_ledger_at(view, copy->ref);
}

// Whether the block has not been freed since the watch was copied.
static bool is_current(const struct mp_ledger_view *view, const struct copied_watch *copy) {
  __atomic_thread_fence(__ATOMIC_ACQUIRE); // Pairs with the stores of `serial`.
  return MP_LOAD(original_of(view, copy)->serial) == copy->watch.serial;
}

// Returns the valid watches, as copied_watch.
static GArray *copy_watches(const struct mp_ledger_view *view) {
  GArray *copies = g_array_new(FALSE, FALSE, sizeof(struct copied_watch));
  size_t steps = MOST_WATCHES;
  const struct mp_watch *watch;
  for (mp_ref ref = MP_ACQUIRE(view->header->idle.newest_watch);
       (watch = mp_ledger_check(view, ref, sizeof *watch)) && mp_take_step(&steps);
       ref = MP_LOAD(watch->older)) {
    const uint64_t serial = MP_ACQUIRE(watch->serial);
    struct copied_watch copy = {ref, *watch};
    copy.watch.serial = serial;
    if (serial % 2 && copy.watch.size && is_current(view, &copy))
      g_array_append_val(copies, copy);
  }
  return copies;
}

// Replaces what earlier readings of this period have added to the stack's times. So a block that is
// freed keeps the time up to its last reading.
static void credit(struct idle_meter *meter, const struct mp_watch *watch, struct block_use *use,
                   uint64_t elapsed, uint64_t untouched) {
  struct stack_time *time = value_in(meter->stacks, watch->stack, sizeof *time);
  const uint64_t idle = (uint64_t)((double)elapsed * ((double)untouched / (double)watch->size));
  time->watched += elapsed - use->credited;
  time->idle += idle - use->credited_idle;
  time->blocks += !use->is_counted;
  use->is_counted = true;
  use->credited = elapsed;
  use->credited_idle = idle;
}

// A page that is absent counts as untouched only if as many were absent when the period began,
// since the program may have used and discarded it.
static void read_block(struct idle_meter *meter, struct reading *reading,
                       const struct copied_watch *copy) {
  const struct mp_watch *watch = &copy->watch;
  struct block_use *use = value_in(meter->blocks, copy->ref, sizeof *use);
  struct region_use sum;
  const bool is_observed = !MP_LOAD(original_of(&reading->ledger->view, copy)->is_given_up) &&
                           referenced_bits_sum(&reading->bits, watch->pages, &sum);
  if (use->serial != watch->serial || !is_observed)
    *use = (struct block_use){.serial = watch->serial};
  if (!(use->is_observed = is_observed))
    return;
  use->is_in_period &= meter->has_period; // The last clearing may have failed.
  const uint64_t absent =
      sum.resident < sum.range.size ? referenced_bits_absent(&reading->bits, sum.range) : 0;
  const uint64_t pages = sum.resident - sum.referenced + MIN(absent, use->absent);
  const uint64_t untouched = !use->is_in_period ? 0
                             : watch->is_whole  ? (pages >= sum.range.size ? watch->size : 0)
                                                : MIN(pages, watch->size);
  if (use->is_in_period)
    credit(meter, watch, use, reading->elapsed, untouched);
  if (reading->ends_period)
    *use = (struct block_use){watch->serial, true, true, use->is_counted, absent, untouched, 0, 0};
  else
    use->idle = MIN(use->idle, untouched);
}

// A new page is referenced from the start, so a mapping needs no history to be idle for a period.
static void read_mapping(struct idle_meter *meter, const struct reading *reading,
                         struct mp_range range, mp_ref mapper, GHashTable *mappings) {
  struct region_use sum;
  const struct mp_mapper *owner = mp_ledger_check(&reading->ledger->view, mapper, sizeof *owner);
  if (!owner || MP_LOAD(owner->is_aged) || !referenced_bits_sum(&reading->bits, range, &sum) ||
      !sum.resident)
    return;
  const struct mapping_use *before = g_hash_table_lookup(meter->mappings, (void *)range.start);
  const uint64_t limit = reading->ends_period ? (meter->has_period ? UINT64_MAX : 0)
                         : before             ? before->idle
                                              : 0;
  struct mapping_use *mapping = value_in(mappings, range.start, sizeof *mapping);
  mapping->idle = MIN(sum.resident - sum.referenced, limit);
  struct mapper_use *use = value_in(meter->mappers, mapper, sizeof *use);
  use->observed += sum.resident;
  use->idle += mapping->idle;
  use->regions++;
  use->idle_regions += mapping->idle != 0;
}

// Adjacent mappings of one mapper may share a region, and so are read together.
static void read_mappings(struct idle_meter *meter, const struct reading *reading) {
  const struct mp_ledger_view *view = &reading->ledger->view;
  const size_t capacity = MIN(MP_LOAD(view->header->resident.extent_count),
                              reading->ledger->size / sizeof(struct mp_range));
  g_autofree struct mp_listed_extent *room = g_try_new(struct mp_listed_extent, capacity + 1);
  GHashTable *mappings = new_table();
  g_hash_table_remove_all(meter->mappers);
  struct mp_extent_cursor list = {NULL, NULL};
  if (room)
    list = mp_extents_copy(view, room, capacity).mappings;
  while (list.next != list.end) {
    const struct mp_listed_extent *first = list.next++;
    while (list.next != list.end && list.next->start == list.next[-1].end &&
           list.next->mapper == first->mapper)
      list.next++;
    if (first->part == MEMPROF_IN_MAPPINGS)
      read_mapping(meter, reading,
                   (struct mp_range){first->start, list.next[-1].end - first->start}, first->mapper,
                   mappings);
  }
  g_hash_table_unref(meter->mappings);
  meter->mappings = mappings;
}

// The watches are copied before the bits are read, and checked after, so that the region of a freed
// block is never taken for its successor's.
bool idle_meter_read(struct idle_meter *meter, const struct process_monitor *monitor,
                     const struct shared_ledger *ledger, uint64_t now, bool ends_period) {
  struct mapped_ledger *mapped = shared_ledger_map(ledger);
  if (!mapped)
    return false;
  const gint64 began = g_get_monotonic_time();
  struct reading reading = {.ledger = mapped,
                            .ends_period = ends_period,
                            .elapsed = (uint64_t)(began - meter->period_began) / 1000};
  g_autoptr(GArray) watches = copy_watches(&mapped->view);
  // The load pairs with mp_watches_end(), which removes the marks on detaching.
  bool is_done = referenced_bits_read(&reading.bits, monitor, ledger) &&
                 __atomic_load_n(&ledger->header->idle.flush_area, __ATOMIC_SEQ_CST);
  if (is_done) {
    for (size_t index = 0; index < watches->len; index++)
      if (is_current(&mapped->view, &g_array_index(watches, struct copied_watch, index)))
        read_block(meter, &reading, &g_array_index(watches, struct copied_watch, index));
    read_mappings(meter, &reading);
    if (ends_period && meter->has_period) {
      meter->facts.periods++;
      meter->last_period_began = meter->period_began;
    }
    meter->facts.time = now;
    meter->facts.span = (uint64_t)(began - meter->last_period_began) / 1000;
    // The rest of the regions are left to the program.
    if (reading.bits.region_count > most_regions() / 2)
      MP_STORE(ledger->header->idle.capacity, 0);
  }
  if (is_done && ends_period) {
    is_done = meter->has_period = referenced_bits_clear(&reading.bits, monitor, ledger);
    meter->period_began = g_get_monotonic_time();
  }
  referenced_bits_close(&reading.bits);
  mapped_ledger_free(mapped);
  return is_done;
}

// A row of the profile, while it is being added up.
struct stack_sum {
  struct memprof_idle_stack row;
  double idle_variance, observed_variance;
};

// Each block is in the sample independently, with weight w. So w (w - 1) x^2 estimates its share of
// the variance (Horvitz-Thompson). A block that no reading has seen is too young to be idle.
static void add_block(const struct idle_meter *meter, const struct copied_watch *copy, uint64_t now,
                      struct stack_sum *sum) {
  const struct mp_watch *watch = &copy->watch;
  const struct block_use *use = g_hash_table_lookup(meter->blocks, (void *)(uintptr_t)copy->ref);
  const bool is_seen = use && use->serial == watch->serial;
  sum->row.samples++;
  sum->row.lifetime += mp_excess(now, watch->allocated_at);
  if (watch->is_given_up || (is_seen && !use->is_observed))
    return;
  const uint64_t idle = is_seen ? use->idle : 0;
  const double factor = (double)watch->weight * ((double)watch->weight - 1);
  sum->row.idle += idle * watch->weight;
  sum->row.observed += watch->size * watch->weight;
  sum->idle_variance += factor * (double)idle * (double)idle;
  sum->observed_variance += factor * (double)watch->size * (double)watch->size;
  sum->row.live_samples++;
  sum->row.idle_samples += idle != 0;
}

static void add_block_rows(const struct idle_meter *meter, const struct taken_snapshot *taken,
                           GArray *rows) {
  const struct mp_ledger_view *view = &taken->view;
  g_autoptr(GHashTable) sums = new_table();
  g_autoptr(GArray) watches = copy_watches(view);
  for (size_t index = 0; index < watches->len; index++) {
    const struct copied_watch *copy = &g_array_index(watches, struct copied_watch, index);
    add_block(meter, copy, taken->snapshot.run.duration,
              value_in(sums, copy->watch.stack, sizeof(struct stack_sum)));
  }
  // Racing threads may give an entry several records, and the list has newer entries too.
  size_t steps = 2 * taken->snapshot.source.stack_count + MOST_WATCHES;
  const struct mp_watched_stack *stack;
  for (mp_ref ref = MP_ACQUIRE(view->header->idle.newest_stack);
       (stack = mp_ledger_check(view, ref, sizeof *stack)) && mp_take_step(&steps);
       ref = MP_LOAD(stack->older)) {
    const struct mp_stack_entry *entry =
        mp_ledger_check(view, MP_LOAD(stack->entry), offsetof(struct mp_stack_entry, tally));
    const struct stack_sum *sum = value_in(sums, ref, sizeof *sum);
    const struct stack_time *time = g_hash_table_lookup(meter->stacks, (void *)(uintptr_t)ref);
    struct memprof_idle_stack row = sum->row;
    row.id = entry ? MP_LOAD(entry->number) : 0;
    row.idle_error = standard_error(sum->idle_variance);
    row.observed_error = standard_error(sum->observed_variance);
    row.samples += MP_LOAD(stack->freed_blocks);
    row.lifetime += MP_LOAD(stack->freed_lifetime);
    row.watched_samples = time ? MIN(time->blocks, row.samples) : 0;
    row.watched_time = time ? MIN(time->watched, row.lifetime) : 0;
    row.idle_time = time ? MIN(time->idle, row.watched_time) : 0;
    if (row.samples && mp_snapshot_has_entry(&taken->snapshot, row.id))
      g_array_append_val(rows, row);
  }
}

// The snapshot lists a mapper by its stack entry and its name, which several may share.
static void add_mapping_rows(const struct idle_meter *meter, const struct taken_snapshot *taken,
                             GArray *rows) {
  const struct mp_snapshot *snapshot = &taken->snapshot;
  g_autoptr(GHashTable) indices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  enum { NAME_LENGTH = sizeof snapshot->resident_stacks->name - 1 };
  for (size_t index = snapshot->source.resident_stack_count; index--;)
    g_hash_table_insert(indices,
                        g_strdup_printf("%u %.*s", snapshot->resident_entries[index], NAME_LENGTH,
                                        snapshot->resident_stacks[index].name),
                        (void *)index);
  GHashTableIter each;
  g_hash_table_iter_init(&each, meter->mappers);
  for (void *ref, *value, *index; g_hash_table_iter_next(&each, &ref, &value);) {
    const struct mapper_use *use = value;
    const struct mp_mapper *mapper =
        mp_ledger_check(&taken->view, (mp_ref)(uintptr_t)ref, sizeof *mapper);
    if (!mapper)
      continue;
    char name[NAME_LENGTH + 1] = "";
    memcpy(name, mapper->name, NAME_LENGTH);
    g_autofree char *key = g_strdup_printf("%u %s", MP_LOAD(mapper->entry), name);
    if (g_hash_table_lookup_extended(indices, key, NULL, &index))
      g_array_append_vals(rows,
                          &(struct memprof_idle_stack){.kind = MEMPROF_IDLE_MAPPINGS,
                                                       .id = (uintptr_t)index,
                                                       .idle = use->idle,
                                                       .observed = use->observed,
                                                       .live_samples = use->regions,
                                                       .idle_samples = use->idle_regions},
                          1);
  }
}

void idle_meter_write(const struct idle_meter *meter, const struct taken_snapshot *taken,
                      enum memprof_idle_status failure, GString *chunks) {
  struct memprof_idle facts = meter->facts;
  facts.status = failure ?: facts.periods ? MEMPROF_IDLE_DONE : MEMPROF_IDLE_TOO_SHORT;
  facts.span = facts.periods ? facts.span : 0;
  add_chunk(chunks, MEMPROF_CHUNK_IDLE, sizeof facts, &facts, sizeof facts);
  if (facts.status != MEMPROF_IDLE_DONE)
    return;
  g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct memprof_idle_stack));
  add_block_rows(meter, taken, rows);
  add_mapping_rows(meter, taken, rows);
  add_chunk(chunks, MEMPROF_CHUNK_IDLE_STACKS, sizeof(struct memprof_idle_stack), rows->data,
            rows->len * sizeof(struct memprof_idle_stack));
}
