#include "profile/reader.h"

#include "base/compiler.h"
#include "format/extension_writer.h"
#include "profile/address_map.h"
#include "profile/contents.h"
#include "profile/labels.h"
#include "profile/leak_context.h"
#include "profile/pools.h"
#include "profile/processes.h"
#include "profile/resident.h"
#include "profile/retainer_fields.h"
#include "profile/retainers.h"
#include "profile/runs.h"
#include "profile/scope_chunks.h"
#include "profile/symbol_table.h"
#include "profile/type_table.h"
#include "profile/waste.h"
#include "support/large_memory.h"
#include "support/progress.h"
#include "support/units.h"

#include <signal.h>
#include <stdlib.h>

enum { WORD = sizeof(uint64_t), PROGRESS_STEP = 4096 };

// What the file says under one stack id.
struct entry {
  uint64_t id;
  const uint8_t *stack; // Its depth, and then its frames.
  size_t context;       // Its row in the table of contexts, plus 1.
  uint32_t number;      // In the model, plus 1.
  uint32_t first_part;  // Its first row in the table of per-thread parts, plus 1.
};

struct reading {
  struct profile *profile;
  const struct raw_parts *parts;
  struct address_map addresses;
  struct entry *entries;    // Sorted by id.
  uint32_t *next_parts;     // By row of a part: the same stack's next part, plus 1.
  GHashTable *part_numbers; // From the id of a part to its stack in the model, plus 1.
  GArray *thread_names;     // Their numbers in the model.
  GArray *mapping_stacks;   // The number in the model of each row of the resident stacks.
  GHashTable *clocks;       // From a clock in the file to its number in the model.
  struct scope_reading scopes;
  struct process process;
  uint32_t process_frame;
  bool drops_live_blocks;
};

static int compare_ids(const void *left, const void *right) {
  return COMPARE(((const struct entry *)left)->id, ((const struct entry *)right)->id);
}

static struct entry *entry_of(const struct reading *reading, uint64_t id) {
  size_t count = reading->parts->stack_count;
  if (id - 1 < count && reading->entries[id - 1].id == id) // Our own ids count up from 1.
    return &reading->entries[id - 1];
  return bsearch(&(struct entry){.id = id}, reading->entries, count, sizeof(struct entry),
                 compare_ids);
}

static void list_entries(struct reading *reading) {
  const struct raw_parts *parts = reading->parts;
  const uint8_t *at = parts->stacks, *kept = at;
  const size_t size = (parts->stack_count + 1) * sizeof(struct entry);
  reading->entries = with_huge_pages(g_malloc0(size), size);
  bool is_sorted = true;
  for (size_t index = 0; index < parts->stack_count; index++) {
    reading->entries[index].id = raw_take(&at, WORD);
    is_sorted &= !index || reading->entries[index - 1].id < reading->entries[index].id;
    reading->entries[index].stack = at;
    size_t depth = raw_take(&at, WORD);
    contents_evict_behind(&kept, at += depth * WORD);
  }
  if (!is_sorted)
    qsort(reading->entries, parts->stack_count, sizeof(struct entry), compare_ids);
  kept = parts->contexts.rows;
  for (size_t row = 0; row < parts->contexts.count; row++) {
    uint64_t id;
    contents_evict_behind(&kept, parts->contexts.rows + row * parts->contexts.row_size);
    raw_table_row(&parts->contexts, row, &id, sizeof id);
    struct entry *entry = entry_of(reading, id);
    if (entry)
      entry->context = row + 1;
  }
}

static void list_parts(struct reading *reading) {
  const struct raw_parts *parts = reading->parts;
  for (size_t at = 0; at < parts->thread_names.size;
       at += strlen((const char *)parts->thread_names.start + at) + 1) {
    uint64_t number =
        profile_add_thread_name(reading->profile, (const char *)parts->thread_names.start + at);
    g_array_append_val(reading->thread_names, number);
  }
  reading->next_parts = g_new(uint32_t, parts->parts.count + 1);
  for (size_t row = MIN(parts->parts.count, UINT32_MAX); row--;) {
    struct memprof_part part = RAW_ROW(&parts->parts, struct memprof_part, row);
    struct entry *entry = entry_of(reading, part.stack_id);
    if (entry) {
      reading->next_parts[row] = entry->first_part;
      entry->first_part = (uint32_t)row + 1;
    }
  }
}

static uint64_t name_in_model(const struct reading *reading, uint64_t number) {
  return number - 1 < reading->thread_names->len
             ? g_array_index(reading->thread_names, uint64_t, number - 1)
             : 0;
}

// Completes the bounds on the stack's own peak. An older profile has none, so they are derived from
// its other figures. The maximum of a sampled curve is biased upwards, so it is no lower bound.
static void complete_own_peak(struct reading *reading, const struct mp_mib *mib,
                              struct memprof_context *figures) {
  const struct raw_parts *parts = reading->parts;
  const uint64_t seen = MAX(mib->max_size, figures->peak_bytes);
  if (!figures->own_peak_upper) {
    // With one thread, at most one of the live blocks is a temporary one.
    const uint64_t blocks = mp_excess(mib->alloc_count, figures->temporary_blocks) + 1;
    if (parts->threads.count != 1 || parts->run.process_count != 1 ||
        !g_uint64_checked_mul(&figures->own_peak_upper, blocks, mib->max_size))
      figures->own_peak_upper = UINT64_MAX;
    figures->own_peak_upper = MIN(figures->own_peak_upper, mib->total_size);
  }
  if (parts->run.sample_interval)
    figures->own_peak_lower = seen, figures->clock = 0;
  else
    figures->own_peak_lower = MAX(figures->own_peak_lower, MAX(seen, figures->live_bytes));
  if (!figures->clock)
    return;
  void *const key = GSIZE_TO_POINTER(figures->clock);
  if (!g_hash_table_contains(reading->clocks, key))
    g_hash_table_insert(reading->clocks, key, GSIZE_TO_POINTER(++reading->profile->clock_count));
  figures->clock = GPOINTER_TO_SIZE(g_hash_table_lookup(reading->clocks, key));
}

// Adds the stack or part with this id. Returns the stack's number in the model, plus 1.
static uint32_t add_to_stack(struct reading *reading, uint64_t id, const uint32_t *frames,
                             size_t depth, const struct mp_mib *mib,
                             struct memprof_context figures) {
  struct profile *profile = reading->profile;
  figures.thread_name =
      profile->options.keeps_threads_apart ? name_in_model(reading, figures.thread_name) : 0;
  complete_own_peak(reading, mib, &figures);
  if (reading->drops_live_blocks)
    figures.live_bytes = figures.live_blocks = figures.most_live_blocks = 0;
  const uint32_t known = profile->stacks->len,
                 number = profile_add_scoped_stack(profile, frames, depth, figures.flags,
                                                   figures.thread_name,
                                                   scope_path_of_id(&reading->scopes, id));
  struct measures measures = {.mapping_name = NULL};
  if (number < known)
    measures = measure_table_get(&profile->measures, number);
  struct stack *stack = profile_stack(profile, number);
  if (stack->last_process != profile->processes->len + 1) // The peaks of processes add up.
    add_to(&figures.own_peak_lower, measures.figures.own_peak_lower);
  stack->last_process = profile->processes->len + 1;
  measures_add(&measures, mib, &figures);
  measure_table_set(&profile->measures, number, &measures);
  return number + 1;
}

static void add_figures(struct reading *reading, struct entry *entry, const struct mp_mib *mib,
                        const struct memprof_context *whole) {
  uint32_t frames[RAW_DEPTH_LIMIT + 1];
  const uint8_t *at = entry->stack;
  size_t depth = raw_take(&at, WORD);
  const bool is_split =
      reading->profile->options.keeps_threads_apart || reading->scopes.paths_by_id;
  for (size_t index = 0; index < depth; index++)
    frames[index] = address_map_frame(&reading->addresses, raw_take(&at, WORD));
  if (reading->profile->options.processes)
    frames[depth++] = reading->process_frame;
  const bool has_parts = entry->first_part;
  entry->number = is_split ? 0 : add_to_stack(reading, entry->id, frames, depth, mib, *whole);
  for (uint32_t next; (next = entry->first_part);) {
    struct mp_part_row row;
    struct memprof_context figures = *whole;
    raw_table_row(&reading->parts->parts, next - 1, &row, sizeof row);
    entry->first_part = reading->next_parts[next - 1];
#define TAKE_SUM(name) figures.name = row.name;
#define TAKE_OWN_PEAK TAKE_SUM
#define TAKE_MAX(name)
#define TAKE(name, rule) TAKE_##rule(name)
    MEMPROF_CONTEXT_FIGURES(TAKE)
    figures.thread_name = row.part.thread_name;
    if (is_split && row.mib.alloc_count) {
      entry->number = add_to_stack(reading, row.part.id, frames, depth, &row.mib, figures);
      profile_stack(reading->profile, entry->number - 1)->has_shared_buckets = true;
    }
    size_histograms_add_if_alike(&reading->profile->sizes, entry->number - 1, &row.mib);
    g_hash_table_insert(reading->part_numbers, GSIZE_TO_POINTER(row.part.id),
                        GSIZE_TO_POINTER(entry->number));
  }
  entry->number = entry->number ?: add_to_stack(reading, entry->id, frames, depth, mib, *whole);
  if (!has_parts)
    size_histograms_add_if_alike(&reading->profile->sizes, entry->number - 1, mib);
}

// Returns the highest count.
static uint64_t add_buckets(struct stack *stack, const uint8_t **at, unsigned version) {
  uint64_t highest = 0;
  uint32_t count = (uint32_t)raw_take(at, sizeof count);
  *at += WORD;
  if (count > stack->bucket_count) {
    stack->buckets = g_renew(uint64_t, stack->buckets, count);
    memset(stack->buckets + stack->bucket_count, 0, (size_t)(count - stack->bucket_count) * WORD);
    stack->bucket_count = count;
  }
  for (size_t bucket = 0; bucket < count; bucket++) {
    uint64_t value = version < MEMPROF_RAW_VERSION_SHORT_BUCKETS
                         ? raw_take(at, WORD)
                         : mp_bucket_decode((uint16_t)raw_take(at, sizeof(uint16_t)));
    add_to(&stack->buckets[bucket], value);
    highest = MAX(highest, value);
  }
  return highest;
}

static void note_saturation(struct profile *profile, uint32_t number) {
  struct measures measures = measure_table_get(&profile->measures, number);
  add_to(&measures.figures.saturated_blocks, 1);
  measure_table_set(&profile->measures, number, &measures);
}

static void complete_figures(struct memprof_context *figures, const struct memprof_run *run) {
  if (figures->most_live_blocks || !figures->live_blocks)
    return;
  figures->most_live_blocks = figures->live_blocks;
  // If the runtime did not count unjoined threads, assume them where there are more blocks than
  // glibc's cache of thread stacks explains.
  figures->most_unjoined_threads =
      run->flags & MEMPROF_RUN_COUNTED_THREADS
          ? run->unjoined_threads
          : figures->live_blocks - MIN(figures->live_blocks, FEW_BLOCKS);
}

static bool add_block(struct reading *reading, const uint8_t **at, GError **error) {
  const struct raw_parts *parts = reading->parts;
  uint64_t id = raw_take(at, WORD);
  struct entry *entry = entry_of(reading, id);
  if (!entry || (parts->has_extension && !entry->context))
    return FAILURE(error, "corrupt: stack id %lu of a MemInfoBlock is not in the other tables", id);

  struct mp_mib mib;
#define READ(name, bytes, since, rule)                                                             \
  mib.name = parts->version >= (since) ? raw_take(at, bytes) : 0;
  MEMPROF_MEM_INFO_BLOCK_FIELDS(READ)
  mib.data_type_id = 0; // Junk in version 1, and unused since.
  struct memprof_context figures = {0};
  if (entry->context) {
    raw_table_row(&parts->contexts, entry->context - 1, &figures, sizeof figures);
    mib.alloc_count = MAX(mib.alloc_count, figures.alloc_count);
    mib.min_size = MAX(mib.min_size, figures.min_size);
    mib.max_size = MAX(mib.max_size, figures.max_size);
    complete_figures(&figures, &parts->run);
  }
  if (!mib.alloc_count)
    return FAILURE(error, "corrupt: the MemInfoBlock of stack id %lu counts no allocation", id);
  struct process *process = &reading->process;
  add_to(&process->peak_bytes, figures.peak_bytes);
  add_to(&process->live_bytes, figures.live_bytes);
  add_to(&process->allocations, mib.alloc_count);
  add_to(&process->bytes, mib.total_size);
  add_figures(reading, entry, &mib, &figures);
  const uint64_t highest =
      parts->version >= MEMPROF_RAW_VERSION_HISTOGRAMS
          ? add_buckets(profile_stack(reading->profile, entry->number - 1), at, parts->version)
          : 0;
  // An older profile, or LLVM's, does not say whether a block filled an 8-bit counter.
  if (!figures.own_peak_upper && MIN(highest, mib.max_access_count) >= UINT8_MAX)
    note_saturation(reading->profile, entry->number - 1);
  return true;
}

// The model's stack for the id of a stack or a part, plus 1; or 0 if there is none.
static uint32_t number_in_model(const struct reading *reading, uint64_t id) {
  const struct entry *entry = entry_of(reading, id);
  return GPOINTER_TO_UINT(g_hash_table_lookup(reading->part_numbers, GSIZE_TO_POINTER(id)))
             ?: entry ? entry->number
                      : 0;
}

// Implements stack_finder.
static uint32_t find_stack(const void *reading, uint64_t id) {
  return number_in_model(reading, id);
}

// Adds the labels of an inspection, and the types of recorded stacks.
static bool add_labels(struct reading *reading, GError **error) {
  const struct raw_parts *parts = reading->parts;
  struct profile *profile = reading->profile;
  g_autoptr(GPtrArray) types = type_table_decode(parts->type_table, error);
  if (!types)
    return false;
  inspection_read(&profile->inspection, parts);
  for (size_t index = 0; index < parts->labels.count; index++) {
    const struct memprof_label row = RAW_ROW(&parts->labels, struct memprof_label, index);
    uint32_t number = number_in_model(reading, row.id);
    if (row.type >= types->len ||
        (number ? !MEASURE(profile, number - 1, mib.alloc_count) : !parts->inspection.count))
      return FAILURE(error, "corrupt: label %zu refers to nothing, or repeats an id", index + 1);
    const struct label label = {types->pdata[row.type], row.min_size, row.max_size};
    if (number) {
      profile_add_stack_type(profile, (struct stack_type){number - 1, label.type, row.blocks});
      continue;
    }
    number = profile_add_labelled(profile, label, row.bytes, row.blocks,
                                  profile->options.processes ? &reading->process_frame : NULL);
    g_hash_table_insert(reading->part_numbers, GSIZE_TO_POINTER(row.id),
                        GSIZE_TO_POINTER(number + 1));
    add_to(&reading->process.live_bytes, row.bytes);
  }
  return true;
}

static void add_sizes(const struct reading *reading) {
  for (size_t index = 0; index < reading->parts->sizes.count; index++) {
    const struct memprof_size_count row =
        RAW_ROW(&reading->parts->sizes, struct memprof_size_count, index);
    const uint32_t number = number_in_model(reading, row.id);
    if (number && row.bin < MEMPROF_SIZE_BINS)
      size_histograms_add(&reading->profile->sizes, number - 1, row.bin, row.count);
  }
}

static uint32_t waste_stack_in_model(const void *reading, uint64_t id) {
  return number_in_model(reading, id);
}

// Implements idle_stack_finder.
static uint32_t find_idle_stack(const void *context, uint64_t kind, uint64_t id) {
  const struct reading *reading = context;
  if (kind == MEMPROF_IDLE_MAPPINGS && id < reading->mapping_stacks->len)
    return g_array_index(reading->mapping_stacks, uint32_t, id) + 1;
  return kind == MEMPROF_IDLE_BLOCKS ? number_in_model(reading, id) : 0;
}

static void add_timeline(const struct reading *reading) {
  GArray *timeline = reading->profile->timeline;
  uint64_t time = 0;
  g_array_set_size(timeline, 0);
  for (size_t row = 0;
       reading->profile->run.process_count == 1 && row < reading->parts->timeline.count; row++) {
    struct memprof_moment moment = RAW_ROW(&reading->parts->timeline, struct memprof_moment, row);
    moment.time = MAX(time, moment.time);
    const uint64_t pause =
        row ? start_of_pause(time, moment.time, reading->parts->run.duration) : 0;
    time = moment.time;
    for (struct memprof_share *share = moment.largest;
         share < moment.largest + MEMPROF_MOMENT_STACKS; share++) {
      const size_t number = number_in_model(reading, share->stack_id);
      *share =
          number ? (struct memprof_share){number - 1, share->bytes} : (struct memprof_share){0, 0};
    }
    struct memprof_moment early = moment;
    early.time = pause;
    g_array_append_vals(timeline, &early, pause != 0);
    g_array_append_val(timeline, moment);
  }
}

static void add_threads_and_missing(const struct reading *reading) {
  for (size_t row = 0; row < reading->parts->threads.count; row++) {
    struct memprof_thread thread = RAW_ROW(&reading->parts->threads, struct memprof_thread, row);
    thread.name = name_in_model(reading, thread.name);
    g_array_append_val(reading->profile->threads, thread);
  }
  for (size_t row = 0; row < reading->parts->missing.count; row++) {
    struct memprof_owed missing = RAW_ROW(&reading->parts->missing, struct memprof_owed, row);
    g_array_append_val(reading->profile->missing, missing);
  }
}

static bool add_resident_stacks(struct reading *reading, GError **error) {
  const struct raw_parts *parts = reading->parts;
  struct profile *profile = reading->profile;
  uint32_t frames[RAW_DEPTH_LIMIT + 1];
  for (size_t row = 0, next = 0; row < parts->resident_stacks.count; row++) {
    struct memprof_resident_stack added;
    raw_table_row(&parts->resident_stacks, row, &added, sizeof added);
    if (added.depth > MIN(RAW_DEPTH_LIMIT, parts->resident_frames.count - next))
      return FAILURE(error, "corrupt: a stack that mapped memory lacks its frames");
    for (size_t index = 0; index < added.depth; index++) {
      uint64_t address = RAW_ROW(&parts->resident_frames, uint64_t, next++);
      frames[index] = address_map_frame(&reading->addresses, address);
    }
    if (profile->options.processes)
      frames[added.depth++] = reading->process_frame;
    const uint64_t thread =
        profile->options.keeps_threads_apart ? name_in_model(reading, added.thread_name) : 0;
    const uint32_t number = profile_add_stack(profile, frames, added.depth, added.flags, thread);
    g_array_append_val(reading->mapping_stacks, number);
    struct measures measures = measure_table_get(&profile->measures, number);
    measures_add_resident(&measures, &added);
    measure_table_set(&profile->measures, number, &measures);
  }
  return true;
}

// Whether the profile is of one process, which has died of a crash signal or in its handler.
static bool has_crashed(const struct memprof_run *run) {
  const uint64_t number = run->fatal_signal;
  return run->process_id && (number == SIGABRT || number == SIGSEGV || number == SIGBUS ||
                             number == SIGILL || number == SIGFPE || number == SIGTRAP ||
                             run->circumstances & MEMPROF_PROCESS_IN_CRASH_HANDLER);
}

// Whether the profile is of one process, which googletest expected to end as it did: by a signal,
// or with an error status.
static bool has_died_in_death_test(const struct memprof_run *run) {
  return run->process_id && run->circumstances & MEMPROF_PROCESS_IN_DEATH_TEST &&
         (run->fatal_signal || run->exit_status);
}

static struct retainer retainer_in_model(struct reading *reading, struct memprof_holder row) {
  struct retainer retainer = {.kind = MIN(row.kind, MEMPROF_HOLDER_OTHER)};
  if (!is_root(&retainer)) {
    retainer.subject = number_in_model(reading, row.subject);
    retainer.bytes = row.bytes;
    retainer.blocks = row.blocks;
  } else if (retainer.kind == MEMPROF_HOLDER_THREAD ||
             retainer.kind == MEMPROF_HOLDER_THREAD_LOCAL) {
    retainer.subject = (uint32_t)name_in_model(reading, row.subject);
  } else if (retainer.kind <= MEMPROF_HOLDER_MAPPING && row.subject) {
    retainer.subject = address_map_frame(&reading->addresses, row.subject) + 1;
    retainer.address = row.detail;
    retainer.span = row.bytes;
  }
  if (!is_root(&retainer) && !is_lost(&retainer) && retainer.subject && row.detail) {
    retainer.whole = retainer.subject;
    retainer.subject = profile_add_cut_stack(reading->profile, retainer.whole - 1, row.detail) + 1;
  }
  return retainer;
}

// A retainer whose stack is unknown is skipped: its thread was stopped before the stack's first
// block was counted.
static bool add_retainers(struct reading *reading, GError **error) {
  const struct raw_table *table = &reading->parts->retainers;
  g_autoptr(GPtrArray) fields = retainer_fields_read(reading->parts, error);
  if (!fields)
    return false;
  size_t next_field = 0;
  g_autofree uint32_t *numbers = g_new0(uint32_t, table->count + 1); // In the model, plus 1.
  g_autoptr(GArray) texts =
      leak_context_read(reading->profile, reading->parts, &reading->addresses);
  for (size_t index = 0; index < table->count && !reading->drops_live_blocks; index++) {
    struct memprof_holder row = RAW_ROW(table, struct memprof_holder, index);
    if (row.parent > index)
      return FAILURE(error, "corrupt: retainer %zu comes before its parent", index + 1);
    struct retainer retainer = retainer_in_model(reading, row);
    if (!is_lost(&retainer) && next_field < fields->len)
      retainer.field = fields->pdata[next_field++];
    const struct memprof_run *run = &reading->parts->run;
    if (!is_lost(&retainer) && run->process_id && run->retention != MEMPROF_MARKING_DONE)
      continue; // The search for retainers failed halfway.
    if (is_lost(&retainer) && row.detail < texts->len)
      retainer.suppressions = g_array_index(texts, uint32_t, row.detail);
    if (is_lost(&retainer) && (has_crashed(run) || has_died_in_death_test(run)))
      retainer.crash_bytes = retainer.bytes, retainer.crash_blocks = retainer.blocks;
    retainer.parent = numbers[row.parent];
    if (is_lost(&retainer) && !retainer.parent)
      retainer.kind = MEMPROF_HOLDER_DROPPED;
    if (!is_root(&retainer) && !retainer.subject)
      numbers[index + 1] = retainer.parent;
    else if (!(numbers[index + 1] = profile_add_retainer(reading->profile, retainer)))
      return FAILURE(error, "corrupt: retainer %zu has the wrong kind of parent", index + 1);
  }
  return true;
}

static uint64_t outcome_of_both(uint64_t so_far, uint64_t added, bool is_first) {
  return is_first || so_far == MEMPROF_MARKING_DONE ? added : so_far;
}

// Keeps the limit of the input that was killed for memory, or else of the one with the least room.
static void add_memory_limit(struct memprof_run *run, const struct memprof_run *added) {
  const int by_kill = COMPARE(added->memory_flags & MEMPROF_MEMORY_OOM_KILLED,
                              run->memory_flags & MEMPROF_MEMORY_OOM_KILLED);
  const bool is_tighter = mp_excess(added->memory_limit, added->memory_used) <
                          mp_excess(run->memory_limit, run->memory_used);
  run->memory_flags |= added->memory_flags & ~(uint64_t)MEMPROF_MEMORY_THROTTLE;
  if (by_kill < 0 || (!by_kill && (!added->memory_limit || (run->memory_limit && !is_tighter))))
    return;
  run->memory_limit = added->memory_limit;
  run->memory_used = added->memory_used;
  run->runtime_memory = added->runtime_memory;
  run->tool_memory = added->tool_memory;
  run->memory_flags &= added->memory_flags | ~(uint64_t)MEMPROF_MEMORY_THROTTLE;
  run->memory_flags |= added->memory_flags;
}

static void add_run(const struct reading *reading) {
  struct profile *profile = reading->profile;
  const struct raw_parts *parts = reading->parts;
  struct memprof_run *run = &profile->run;
  const struct memprof_run *added = &parts->run;
  profile->has_extension &= parts->has_extension;
  profile->has_densities &= parts->version >= MEMPROF_RAW_VERSION_DENSITIES;
  profile->has_accesses &= !parts->has_extension || added->flags & MEMPROF_RUN_COUNTED_ACCESSES;
  const uint64_t of_all =
      MEMPROF_RUN_COUNTED_ACCESSES | MEMPROF_RUN_COUNTED_THREADS | MEMPROF_RUN_SPLIT_ACCESSES;
  const uint64_t split = (profile->processes->len ? run->flags : added->flags) & added->flags &
                         MEMPROF_RUN_SPLIT_ACCESSES;
  run->flags = ((run->flags | added->flags) & ~of_all) | split |
               (profile->has_accesses ? MEMPROF_RUN_COUNTED_ACCESSES : 0);
  if (added->sample_interval && !added->sequence)
    run->flags |= MEMPROF_RUN_BIASED_SAMPLES;
  // What a death test loses is not counted, so it needs no scan and may die in any way.
  const bool is_excused = has_died_in_death_test(added) && !profile->options.wanted_processes;
  const uint64_t marking = is_excused && added->marking ? MEMPROF_MARKING_DONE : added->marking,
                 signal = is_excused && added->fatal_signal == SIGKILL ? 0 : added->fatal_signal;
  run->marking = outcome_of_both(run->marking, marking, !profile->processes->len);
  run->retention = outcome_of_both(run->retention, added->retention, !profile->processes->len);
  run->sequence = 1;
  add_to(&run->misuses, added->misuses);
  add_to(&run->unjoined_threads, added->unjoined_threads);
  add_to(&run->process_count, MAX(added->process_count, 1));
  run->process_id = run->process_count == 1 ? added->process_id : 0;
  run->peak_time = run->process_count == 1 ? added->peak_time : 0;
  run->duration = MAX(run->duration, added->duration);
  add_to(&run->peak_resident_size, added->peak_resident_size);
  run->sample_interval = MAX(run->sample_interval, added->sample_interval);
  run->depth_limit = MAX(run->depth_limit, added->depth_limit);
  add_to(&run->unrecorded_blocks, added->unrecorded_blocks);
  add_to(&run->unrecorded_bytes, added->unrecorded_bytes);
  run->fatal_signal = run->fatal_signal && signal != SIGKILL ? run->fatal_signal : signal;
  if (run->end != MEMPROF_END_UNKNOWN)
    run->end = run->process_count == 1 || added->end == MEMPROF_END_UNKNOWN ? added->end
                                                                            : MEMPROF_END_NONE;
  run->exit_status = run->process_count == 1 ? added->exit_status : 0;
  add_to(&run->resident_before, added->resident_before);
  add_memory_limit(run, added);

  const struct process process = reading->process;
  if (reading->drops_live_blocks)
    add_to(&profile->live_at_exec, process.live_bytes);
  if (process.peak_bytes >= profile->highest_peak) {
    profile->highest_peak = process.peak_bytes;
    memcpy(run->title, added->title, sizeof run->title);
    memcpy(run->allocator, process.run.allocator, sizeof run->allocator);
    g_bytes_unref(profile->command);
    profile->command = g_bytes_new(parts->command.start, parts->command.size);
  }
}

// Evicts the three tables up to the block that is being read. Our runtimes write them in the same
// order, so no evicted page is needed again.
static void evict_read_pages(const struct reading *reading, const uint8_t *block, size_t index) {
  const struct raw_parts *parts = reading->parts;
  if (!parts->has_extension || index >= parts->stack_count)
    return;
  contents_evict(parts->blocks, block);
  contents_evict(parts->stacks, reading->entries[index].stack);
  contents_evict(parts->contexts.rows, parts->contexts.rows + index * parts->contexts.row_size);
}

static bool add_profile(struct profile *profile, const struct raw_parts *parts, GError **error) {
  g_autoptr(GHashTable) part_numbers = g_hash_table_new(NULL, NULL),
                        clocks = g_hash_table_new(NULL, NULL);
  g_autoptr(GArray) thread_names = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                    mapping_stacks = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  struct reading reading = {.profile = profile,
                            .parts = parts,
                            .part_numbers = part_numbers,
                            .thread_names = thread_names,
                            .mapping_stacks = mapping_stacks,
                            .clocks = clocks,
                            .process = process_of(parts),
                            .drops_live_blocks = profile->options.drops_live_at_exec &&
                                                 parts->run.flags & MEMPROF_RUN_REPLACED &&
                                                 parts->run.process_id};
  bool read = address_map_build(&reading.addresses, profile, parts, error) &&
              symbol_table_read(profile->symbol_table, parts, reading.addresses.modules, error);
  if (profile->options.processes)
    reading.process_frame = add_process_frame(profile, parts);
  profile_expect_stacks(profile, parts->block_count, parts->frame_count);
  list_entries(&reading);
  list_parts(&reading);
  read = read && scope_reading_begin(&reading.scopes, profile, parts, error);
  reading.process.scope = reading.scopes.only_scope;
  const uint8_t *at = parts->blocks;
  for (size_t index = 0; read && index < parts->block_count; index++) {
    if (index % PROGRESS_STEP == PROGRESS_STEP - 1) {
      progress_show("reading stacks", index, parts->block_count);
      evict_read_pages(&reading, at, index);
    }
    read = add_block(&reading, &at, error);
  }
  read = read && add_labels(&reading, error);
  if ((read = read && add_resident_stacks(&reading, error) && add_retainers(&reading, error))) {
    add_run(&reading);
    scope_reading_add_peaks(&reading.scopes, profile, parts, find_stack, &reading);
    resident_add(&profile->resident, parts, profile->run.process_count == 1);
    add_sizes(&reading);
    waste_read(profile, parts, waste_stack_in_model, &reading);
    idle_read(&profile->idle, parts, reading.drops_live_blocks, find_idle_stack, &reading);
    add_timeline(&reading);
    add_threads_and_missing(&reading);
  }
  g_array_append_val(profile->processes, reading.process);
  scope_reading_clear(&reading.scopes);
  g_free(reading.entries);
  g_free(reading.next_parts);
  address_map_clear(&reading.addresses);
  return read;
}

static bool add_pools(struct profile *profile, const struct raw_parts *outer, GError **error) {
  struct byte_range bytes = outer->pools;
  for (struct raw_parts parts; bytes.size; bytes.start += parts.size, bytes.size -= parts.size) {
    struct profile *pool = NULL;
    if (raw_parts_find(bytes, 0, &parts, error))
      pool = profile_add_pool(
          profile, parts.pool_name.size ? (const char *)parts.pool_name.start : "", error);
    parts.generated_names = outer->generated_names;
    parts.generated_frames = outer->generated_frames;
    if (!pool || !add_profile(pool, &parts, error)) {
      g_prefix_error(error, "in a pool: ");
      return false;
    }
  }
  return true;
}

bool profile_read_one(struct profile *profile, const struct raw_parts *parts, GError **error) {
  images_add(profile->images, parts);
  if (!is_wanted_process(profile->options.wanted_processes, parts))
    return true;
  return add_profile(profile, parts, error) && add_pools(profile, parts, error);
}
