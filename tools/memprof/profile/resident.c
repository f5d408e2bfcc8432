#include "profile/resident.h"

#include "base/bytes.h"
#include "format/raw_writer.h"
#include "resident/rss_sample.h"
#include "support/units.h"

enum { NAMES_KEPT = 32 }; // Of each part.

static void add_rss_sample(struct memprof_picture *sum, const struct memprof_picture *added) {
  sum->time = added->time;
  sum->flags |= added->flags;
  for (size_t part = 0; part < G_N_ELEMENTS(sum->parts); part++)
    add_to(&sum->parts[part], added->parts[part]);
  add_to(&sum->live, added->live);
  add_to(&sum->rounding, added->rounding);
  add_to(&sum->ceiling, added->ceiling);
  add_to(&sum->shared, added->shared);
  add_to(&sum->proportional, added->proportional);
  add_to(&sum->swapped, added->swapped);
  add_to(&sum->lazily_freed, added->lazily_freed);
  add_to(&sum->malloc_memory, added->malloc_memory);
  if (sum->flags & MEMPROF_PICTURE_UNKNOWN_HEAP)
    mp_rss_sample_forget_heap(sum);
}

// Adds each allocator's free memory. A row for an allocator that we do not know is skipped.
static void add_free_memory(struct resident *resident, const struct raw_table *table) {
  for (size_t row = 0; row < table->count; row++) {
    const struct memprof_free_memory added = RAW_ROW(table, struct memprof_free_memory, row);
    if (added.allocator >= MEMPROF_ALLOCATOR_COUNT)
      continue;
    struct memprof_free_memory *sum = &resident->free_memory[added.allocator];
    sum->allocator = added.allocator;
    sum->time = added.time;
    add_to(&sum->process_count, MAX(added.process_count, 1));
    add_to(&sum->arenas, added.arenas);
    add_to(&sum->returnable, added.returnable);
    add_to(&sum->in_tops, added.in_tops);
    add_to(&sum->in_other_arenas, added.in_other_arenas);
    add_to(&sum->unwalked, added.unwalked);
  }
}

void resident_add(struct resident *resident, const struct raw_parts *parts, bool is_alone) {
  resident->is_recorded &= parts->rss_samples.row_size > 0;
  resident->has_rss_sample |= parts->rss_samples.count > 0;
  resident->highest.flags |= parts->rss_samples.count ? 0 : MEMPROF_PICTURE_TOO_LOW;
  g_array_set_size(resident->rss_samples, 0);
  uint64_t mappings_in_highest = 0, most_mappings = 0;
  for (uint64_t row = 0, time = 0; row < parts->rss_samples.count; row++) {
    struct memprof_picture rss_sample = RAW_ROW(&parts->rss_samples, struct memprof_picture, row);
    if (parts->rss_samples.row_size <= offsetof(struct memprof_picture, malloc_memory))
      rss_sample.flags |= MEMPROF_PICTURE_NO_SWAP;
    most_mappings = MAX(most_mappings, rss_sample.parts[MEMPROF_IN_MAPPINGS]);
    if (!row) {
      mappings_in_highest = rss_sample.parts[MEMPROF_IN_MAPPINGS];
      add_rss_sample(&resident->highest, &rss_sample);
    } else if (is_alone) {
      rss_sample.time = time = MAX(time, rss_sample.time);
      g_array_append_val(resident->rss_samples, rss_sample);
    }
  }
  add_to(&resident->mappings_beyond_highest, most_mappings - mappings_in_highest);
  add_free_memory(resident, &parts->free_memory);
  for (size_t row = 0; row < parts->named.count; row++) {
    struct memprof_named named = RAW_ROW(&parts->named, struct memprof_named, row);
    named.name[sizeof named.name - 1] = '\0';
    if (named.part == MEMPROF_IN_FILES || named.part == MEMPROF_IN_MAPPINGS)
      g_array_append_val(resident->named, named);
  }
}

static int compare_names(const void *left, const void *right) {
  const struct memprof_named *first = left, *second = right;
  return COMPARE(first->part, second->part) ?: strcmp(first->name, second->name);
}

static int larger_first(const void *left, const void *right) {
  const struct memprof_named *first = left, *second = right;
  return (first->bytes < second->bytes) - (first->bytes > second->bytes);
}

void resident_finish(struct resident *resident) {
  struct memprof_named *list = (struct memprof_named *)resident->named->data;
  guint kept = 0, counts[MEMPROF_IN_PROFILER] = {0};
  g_array_sort(resident->named, compare_names);
  for (size_t index = 0; index < resident->named->len; index++)
    if (kept && !compare_names(&list[kept - 1], &list[index]))
      list[kept - 1].bytes = saturating_add(list[kept - 1].bytes, list[index].bytes);
    else
      list[kept++] = list[index];
  g_array_sort(g_array_set_size(resident->named, kept), larger_first);
  kept = 0;
  for (size_t index = 0; index < resident->named->len; index++)
    if (counts[list[index].part]++ < NAMES_KEPT)
      list[kept++] = list[index];
  g_array_set_size(resident->named, kept);
}

void measures_merge_resident(struct measures *sum, struct memprof_resident_figures figures,
                             const char *name) {
  if (name && sum->mapping_name && name != sum->mapping_name) {
    char both[sizeof((struct memprof_resident_stack *)0)->name];
    g_strlcpy(both, sum->mapping_name, sizeof both);
    mp_text_widen(both, sizeof both, name);
    name = g_intern_string(both);
  }
  sum->mapping_name = name ?: sum->mapping_name;
#define ADD(figure) sum->resident.figure = saturating_add(sum->resident.figure, figures.figure);
  MEMPROF_RESIDENT_FIGURES(ADD)
}

void measures_add_resident(struct measures *sum, const struct memprof_resident_stack *added) {
  g_autofree char *name = g_strndup(added->name, sizeof added->name - 1);
  measures_merge_resident(sum, added->figures, *name ? g_intern_string(name) : NULL);
}

uint64_t notable_slack(const struct memprof_picture *rss_sample) {
  const uint64_t slack = mp_excess(rss_sample->parts[MEMPROF_IN_ALLOCATOR], rss_sample->rounding);
  return !(rss_sample->flags & MEMPROF_PICTURE_OUR_ALLOCATOR) &&
                 slack >= MAX(16 * MP_MIB, mp_rss_sample_total(rss_sample) / 10)
             ? slack
             : 0;
}

uint64_t briefly_resident(const struct memprof_picture *rss_sample) {
  const uint64_t total = mp_rss_sample_total(rss_sample);
  return rss_sample->ceiling > saturating_add(total, NOTABLE_RESIDENT) ? rss_sample->ceiling
                                                                       : total;
}

struct memprof_picture comparable_rss_sample(const struct memprof_picture *rss_sample,
                                             const struct memprof_picture *other) {
  struct memprof_picture result = *rss_sample;
  if (other && other->flags & MEMPROF_PICTURE_UNKNOWN_HEAP)
    mp_rss_sample_forget_heap(&result);
  return result;
}
