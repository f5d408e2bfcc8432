#include "profile/idle.h"

#include "profile/inspection_chunks.h"
#include "support/units.h"

#include <math.h>

void idle_figures_add(struct idle_figures *sum, const struct idle_figures *added) {
#define ADD(name) add_to(&sum->name, added->name);
  IDLE_SUMS(ADD)
  sum->idle_variance += added->idle_variance;
  sum->observed_variance += added->observed_variance;
}

uint64_t standard_error(double variance) { return (uint64_t)MIN(round(sqrt(variance)), 0x1p62); }

// The stack's figures, or NULL.
static struct idle_figures *find_figures(const struct idle_memory *idle, uint32_t stack) {
  return idle->stacks ? g_hash_table_lookup(idle->stacks, GUINT_TO_POINTER(stack)) : NULL;
}

const struct idle_figures *idle_of_stack(const struct idle_memory *idle, uint32_t stack) {
  static const struct idle_figures none;
  return find_figures(idle, stack) ?: &none;
}

void idle_add_to_stack(struct idle_memory *idle, uint32_t stack, const struct idle_figures *added) {
  if (!added->observed && !added->samples)
    return;
  idle->stacks = idle->stacks ?: g_hash_table_new_full(NULL, NULL, NULL, g_free);
  if (!find_figures(idle, stack))
    g_hash_table_insert(idle->stacks, GUINT_TO_POINTER(stack), g_new0(struct idle_figures, 1));
  idle_figures_add(find_figures(idle, stack), added);
}

// Adds one input's status. A process that ran for less than the threshold can have had no idle
// memory, so it takes nothing from the figures of the others.
static void add_facts(struct idle_memory *idle, const struct raw_parts *parts,
                      struct memprof_idle added) {
  struct memprof_idle *sum = &idle->facts;
  if (added.status != MEMPROF_IDLE_DONE && added.status != MEMPROF_IDLE_TOO_SHORT) {
    const uint64_t length =
        parts->has_extension && !parts->inspection.count ? parts->run.duration : UINT64_MAX;
    if (length >= idle->longest_unwatched)
      idle->longest_unwatched = length, idle->unwatched_status = added.status;
  }
  if (added.status == MEMPROF_IDLE_OFF || sum->status == MEMPROF_IDLE_MIXED)
    return;
  if (added.status == MEMPROF_IDLE_MIXED || (sum->status && sum->threshold != added.threshold))
    sum->status = MEMPROF_IDLE_MIXED;
  else if (!sum->status || (added.status == MEMPROF_IDLE_DONE &&
                            (sum->status != MEMPROF_IDLE_DONE || added.time > sum->time)))
    *sum = added;
}

// A row's figures, with no part above its whole.
static struct idle_figures figures_of_row(const struct memprof_idle_stack *row) {
#define TAKE(name) .name = row->name,
  struct idle_figures figures = {.idle_variance = pow((double)row->idle_error, 2),
                                 .observed_variance = pow((double)row->observed_error, 2),
                                 IDLE_SUMS(TAKE)};
  figures.idle = MIN(figures.idle, figures.observed);
  figures.watched_samples = MIN(figures.watched_samples, figures.samples);
  figures.idle_time = MIN(figures.idle_time, figures.watched_time);
  return figures;
}

void idle_read(struct idle_memory *idle, const struct raw_parts *parts, bool drops_live_blocks,
               idle_stack_finder *find, const void *context) {
  const struct memprof_idle facts = parts->idle.count
                                        ? RAW_ROW(&parts->idle, struct memprof_idle, 0)
                                        : (struct memprof_idle){.status = MEMPROF_IDLE_OFF};
  add_facts(idle, parts, facts);
  for (size_t index = 0; index < parts->idle_stacks.count; index++) {
    struct memprof_idle_stack row = RAW_ROW(&parts->idle_stacks, struct memprof_idle_stack, index);
    if (drops_live_blocks || facts.status != MEMPROF_IDLE_DONE)
      row.observed = row.idle_error = row.observed_error = row.live_samples = row.idle_samples = 0;
    const struct idle_figures figures = figures_of_row(&row);
    const uint32_t number = find(context, row.kind, row.id);
    if (number)
      idle_add_to_stack(idle, number - 1, &figures);
  }
}

void idle_finish(struct idle_memory *idle) {
  struct memprof_idle *facts = &idle->facts;
  if (facts->status && facts->status != MEMPROF_IDLE_MIXED &&
      idle->longest_unwatched >= MAX(facts->threshold, 1))
    facts->status = idle->unwatched_status ?: MEMPROF_IDLE_MIXED;
}

// Appends the stack's row, if it has figures.
static void add_row(GArray *rows, const struct idle_memory *idle, uint32_t stack,
                    enum memprof_idle_kind kind, uint64_t id) {
  const struct idle_figures *row = find_figures(idle, stack);
  if (row)
    g_array_append_vals(
        rows,
        &(struct memprof_idle_stack){.kind = kind,
                                     .id = id,
                                     .idle_error = standard_error(row->idle_variance),
                                     .observed_error = standard_error(row->observed_variance),
                                     IDLE_SUMS(TAKE)},
        1);
}

void append_idle_chunks(GString *chunks, const struct profile *profile,
                        const GArray *mapping_stacks) {
  const struct idle_memory *idle = &profile->idle;
  if (!idle->facts.status)
    return;
  const size_t row_size = sizeof(struct memprof_idle_stack);
  g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, row_size);
  for (uint32_t stack = 0; stack < profile->stacks->len; stack++)
    if (MEASURE(profile, stack, mib.alloc_count))
      add_row(rows, idle, stack, MEMPROF_IDLE_BLOCKS, stack + 1);
  for (size_t index = 0; index < mapping_stacks->len; index++) {
    const uint32_t stack = g_array_index(mapping_stacks, uint32_t, index);
    if (!MEASURE(profile, stack, mib.alloc_count))
      add_row(rows, idle, stack, MEMPROF_IDLE_MAPPINGS, index);
  }
  add_chunk(chunks, MEMPROF_CHUNK_IDLE, sizeof idle->facts, &idle->facts, sizeof idle->facts);
  add_chunk(chunks, MEMPROF_CHUNK_IDLE_STACKS, row_size, rows->data, rows->len * row_size);
}

void idle_clear(struct idle_memory *idle) { g_clear_pointer(&idle->stacks, g_hash_table_unref); }
