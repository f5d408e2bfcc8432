#include "ledger/snapshot.h"

#include "base/bytes.h"
#include "ledger/reading.h"
#include "ledger/snapshot_resident.h"
#include "ledger/snapshot_scopes.h"

// The most empty histogram buckets in one profile, which keeps a sparse ledger from filling a disk.
#define ZERO_BUCKET_LIMIT ((size_t)1 << 28)

// A stack has one entry for each thread name and scope, called its *parts*. This array links them.
// It is indexed by the entry's number minus 1.
struct mp_snapshot_entry {
  mp_ref ref;              // 0 if the entry is left out.
  uint32_t next_part : 31; // The number of the stack's next entry, which is higher, or 0.
  uint32_t is_first : 1;
  uint32_t depth; // A copy, so that measuring the profile does not read the entries again.
  uint32_t bucket_count;
};

struct frozen_entry {
  uint16_t thread_name;
  uint8_t flags;
  struct mp_tally tally;
};

static const struct mp_stack_entry *entry_at(const struct mp_ledger_view *view, mp_ref ref) {
  return mp_ledger_check(view, ref, MP_WITH_TALLY(struct mp_stack_entry, view));
}

// Returns NULL unless the segment and its path are inside the ledger. The path's size is read only
// once, since the process may change it.
static const struct mp_listed_segment *segment_at(const struct mp_ledger_view *view, mp_ref ref,
                                                  size_t *path_size) {
  const struct mp_listed_segment *segment = mp_ledger_check(view, ref, sizeof *segment);
  *path_size = segment ? MP_LOAD(segment->path_size) : 0;
  return *path_size && *path_size <= PATH_MAX
             ? mp_ledger_check(view, ref, sizeof *segment + *path_size)
             : NULL;
}

static void plan_heaps(const struct mp_ledger_view *view, struct mp_snapshot_plan *plan) {
  size_t size_rows_left = plan->ledger_size / sizeof(uint64_t);
  size_t entries_left = plan->ledger_size / MP_WITH_TALLY(struct mp_stack_entry, view);
  for (size_t number = 0; number <= MP_POOL_CAPACITY; number++) {
    const mp_ref ref = number ? MP_ACQUIRE(view->header->pools[number - 1]) : 0;
    const struct mp_heap_totals *heap = !number ? &view->header->malloc
                                        : ref % (MP_CACHE_LINE / sizeof(uint64_t))
                                            ? NULL
                                            : mp_ledger_check(view, ref, sizeof *heap);
    if (!heap)
      continue;
    const mp_ref newest = MP_ACQUIRE(heap->newest_entry);
    const struct mp_stack_entry *entry = entry_at(view, newest);
    const size_t count = entry ? mp_min(MP_LOAD(entry->number), entries_left) : 0;
    const size_t size_rows = mp_min(MP_LOAD(heap->most_size_rows), size_rows_left);
    plan->heaps[plan->heap_count++] =
        (struct mp_heap_plan){heap, newest, (uint32_t)count, size_rows};
    size_rows_left -= size_rows;
    entries_left -= count;
  }
}

struct mp_snapshot_plan mp_snapshot_prepare(const struct mp_ledger_view *view, size_t ledger_size,
                                            bool is_frozen) {
  struct mp_snapshot_plan plan = {
      .ledger_size = ledger_size, .zero_bucket_limit = ZERO_BUCKET_LIMIT, .is_frozen = is_frozen};
  plan_heaps(view, &plan);
  mp_plan_scopes(view, &plan);
  plan.resident_stack_count = mp_count_resident_stacks(view, ledger_size);
  plan.newest_segment = MP_ACQUIRE(view->header->newest_segment);
  size_t path_size;
  for (const struct mp_listed_segment *segment = segment_at(view, plan.newest_segment, &path_size);
       segment && plan.segment_count < MP_SEGMENT_LIMIT &&
       plan.segment_count * sizeof *segment + plan.paths_size < ledger_size;
       segment = segment_at(view, MP_LOAD(segment->older), &path_size)) {
    plan.segment_count++;
    plan.paths_size += path_size;
  }
  return plan;
}

size_t mp_snapshot_workspace_size(const struct mp_ledger_view *view,
                                  const struct mp_snapshot_plan *plan) {
  size_t size = (plan->heap_count - 1) * sizeof(struct mp_snapshot) +
                mp_scopes_workspace_size(plan) +
                plan->resident_stack_count * MP_RESIDENT_STACK_WORKSPACE +
                plan->segment_count * sizeof(struct mp_segment) + plan->paths_size;
  for (size_t index = 0; index < plan->heap_count; index++)
    size += plan->heaps[index].size_row_capacity * sizeof(struct memprof_size_count) +
            plan->heaps[index].entry_count *
                (sizeof(struct mp_snapshot_entry) +
                 (plan->is_frozen ? MP_WITH_TALLY(struct frozen_entry, view) : 0));
  return size;
}

static struct frozen_entry *frozen_at(const struct mp_snapshot *snapshot, size_t index) {
  return (struct frozen_entry *)(snapshot->frozen +
                                 index * MP_WITH_TALLY(struct frozen_entry, snapshot->view));
}

static const struct mp_extras *extras_of(const struct mp_snapshot *snapshot, size_t index) {
  const struct mp_stack_entry *entry = entry_at(snapshot->view, snapshot->entries[index].ref);
  return mp_ledger_check(snapshot->view, MP_ACQUIRE(entry->extras), sizeof(struct mp_extras));
}

static bool has_live_scan(const struct mp_snapshot *snapshot, const struct mp_extras *extras) {
  return extras && snapshot->live_scan_number &&
         MP_LOAD(extras->live_scan_number) == snapshot->live_scan_number;
}

// Returns the entry's fields, leaving `tally` uninitialized.
static struct frozen_entry describe(const struct mp_snapshot *snapshot, size_t index) {
  const struct mp_stack_entry *entry = entry_at(snapshot->view, snapshot->entries[index].ref);
  struct frozen_entry result;
  if (snapshot->frozen) {
    __builtin_memcpy(&result, frozen_at(snapshot, index), offsetof(struct frozen_entry, tally));
    return result;
  }
  result.thread_name = MP_LOAD(entry->thread_name);
  result.flags = MP_LOAD(entry->flags);
  return result;
}

static void add_entry(struct mp_snapshot *snapshot, size_t index, struct mp_tally *sum) {
  if (snapshot->frozen)
    mp_tally_merge(sum, &frozen_at(snapshot, index)->tally, snapshot->peak,
                   snapshot->view->counting);
  else
    mp_stack_entry_add_up(snapshot->view, entry_at(snapshot->view, snapshot->entries[index].ref),
                          snapshot->peak, snapshot->live_scan_number, sum, &snapshot->steps);
}

#define FOR_EACH_PART(part, snapshot, index)                                                       \
  for (size_t part = index; (part) != SIZE_MAX;                                                    \
       (part) = (size_t)(snapshot)->entries[part].next_part - 1)

static bool outline_at(void *context, size_t index, struct mp_stack_outline *outline) {
  const struct mp_snapshot *snapshot = context;
  if (!snapshot->entries[index].is_first)
    return false;
  *outline = (struct mp_stack_outline){index + 1, snapshot->entries[index].depth, 0};
  FOR_EACH_PART(part, snapshot, index) {
    outline->bucket_count = mp_max(outline->bucket_count, snapshot->entries[part].bucket_count);
  }
  return true;
}

// The writer goes through the entries in order, and would wait for each one's memory.
static void prefetch_after(const struct mp_snapshot *snapshot, size_t index, ptrdiff_t offset,
                           size_t size) {
  enum { AHEAD = 4 };
  const mp_ref ref =
      index + AHEAD < snapshot->source.stack_count ? snapshot->entries[index + AHEAD].ref : 0;
  const char *entry = (const char *)entry_at(snapshot->view, ref);
  for (size_t at = 0; entry && at < size; at += MP_CACHE_LINE)
    __builtin_prefetch(entry + offset + at);
}

static const uint64_t *frames_at(void *context, size_t index, size_t depth) {
  struct mp_snapshot *snapshot = context;
  prefetch_after(snapshot, index, -MP_CACHE_LINE, 2 * MP_CACHE_LINE);
  mp_stack_entry_frames(snapshot->view, snapshot->entries[index].ref, depth, snapshot->frames);
  return snapshot->frames;
}

static void figures_at(void *context, size_t index, struct mp_mib *mib,
                       struct memprof_context *figures) {
  struct mp_snapshot *snapshot = context;
  prefetch_after(snapshot, index, 0, MP_WITH_TALLY(struct mp_stack_entry, snapshot->view));
  const struct frozen_entry first = describe(snapshot, index);
  struct mp_tally sum;
  mp_tally_clear(&sum, MP_COUNTS_SPLIT);
  FOR_EACH_PART(part, snapshot, index) { add_entry(snapshot, part, &sum); }
  *figures = (struct memprof_context){
      .flags = first.flags,
      .thread_name = snapshot->entries[index].next_part ? 0 : first.thread_name};
  mp_tally_report(&sum, snapshot->view->counting, mib, figures);
}

// Yields the next part of the stacks that have several. `number` must count up from 0.
static void part_at(void *context, size_t number, struct memprof_part *part, struct mp_mib *mib,
                    struct memprof_context *figures) {
  struct mp_snapshot *snapshot = context;
  const struct mp_snapshot_entry *entries = snapshot->entries;
  if (!number)
    snapshot->part_entry = snapshot->next_part = 0;
  while (!snapshot->next_part) { // `part_entry` is the number of the stack's first entry.
    size_t index = snapshot->part_entry++;
    snapshot->next_part = entries[index].is_first && entries[index].next_part ? index + 1 : 0;
  }
  const size_t index = snapshot->next_part - 1;
  snapshot->next_part = entries[index].next_part;
  struct mp_tally sum;
  mp_tally_clear(&sum, MP_COUNTS_SPLIT);
  add_entry(snapshot, index, &sum);
  mp_tally_report(&sum, snapshot->view->counting, mib, figures);
  *part = (struct memprof_part){.id = index + 1,
                                .stack_id = snapshot->part_entry,
                                .thread_name = describe(snapshot, index).thread_name};
}

// Adds the piece at `*place` if it covers the current buckets. Advances `*place` unless the piece
// is for later buckets.
static void add_piece(struct mp_snapshot *snapshot, mp_ref *place) {
  const struct mp_histogram_piece *piece = mp_ledger_check(snapshot->view, *place, sizeof *piece);
  if (!piece || MP_LOAD(piece->first) > snapshot->buckets.first)
    return;
  if (MP_LOAD(piece->first) == snapshot->buckets.first)
    for (size_t index = 0; index < MP_PIECE_BUCKETS; index++)
      snapshot->buckets.counts[index] += MP_LOAD(piece->counts[index]);
  *place = MP_ACQUIRE(piece->next);
}

// The writer asks for a stack's buckets in order.
static uint64_t bucket_at(void *context, size_t index, size_t bucket) {
  struct mp_snapshot *snapshot = context;
  if (bucket % MP_PIECE_BUCKETS == 0) {
    mp_ref *place = snapshot->buckets.places;
    snapshot->buckets.first = bucket;
    mp_fill(snapshot->buckets.counts, 0, sizeof snapshot->buckets.counts);
    FOR_EACH_PART(part, snapshot, index) {
      if (place == snapshot->buckets.places + MP_COUNT(snapshot->buckets.places))
        break;
      if (MP_LOAD(entry_at(snapshot->view, snapshot->entries[part].ref)->scoped))
        continue; // Its unscoped entry has the histogram.
      if (!bucket) {
        const struct mp_extras *extras = extras_of(snapshot, part);
        place[0] = extras ? MP_ACQUIRE(extras->histogram.pieces) : 0;
        place[1] =
            has_live_scan(snapshot, extras) ? MP_ACQUIRE(extras->live_scan_histogram.pieces) : 0;
      }
      add_piece(snapshot, place++);
      add_piece(snapshot, place++);
    }
  }
  return snapshot->buckets.counts[bucket % MP_PIECE_BUCKETS];
}

static struct memprof_holder retainer_at(void *context, size_t index) {
  struct mp_snapshot *snapshot = context;
  if (index % MP_PIECE_RETAINERS == 0) {
    const mp_ref ref =
        index ? snapshot->next_retainers : MP_LOAD(snapshot->view->header->first_retainers);
    snapshot->retainers = mp_ledger_check(snapshot->view, ref, sizeof *snapshot->retainers);
    snapshot->next_retainers = snapshot->retainers ? MP_LOAD(snapshot->retainers->next) : 0;
  }
  return snapshot->retainers ? snapshot->retainers->retainers[index % MP_PIECE_RETAINERS]
                             : (struct memprof_holder){.kind = MEMPROF_HOLDER_OTHER};
}

// What is left for the histograms of the remaining entries.
struct allowance {
  size_t pieces, zero_buckets;
  bool is_exceeded;
};

// Charges the histogram to `allowance`. Returns its number of buckets, or 0 if it does not fit.
static size_t admit_histogram(const struct mp_ledger_view *view,
                              const struct mp_histogram *histogram, struct allowance *allowance) {
  const size_t size = mp_min(MP_LOAD(histogram->size), MP_BUCKET_LIMIT);
  size_t zeros = size;
  const struct mp_histogram_piece *piece;
  for (mp_ref ref = MP_ACQUIRE(histogram->pieces);
       zeros && (piece = mp_ledger_check(view, ref, sizeof *piece)) &&
       mp_take_step(&allowance->pieces);
       ref = MP_ACQUIRE(piece->next))
    zeros = mp_excess(zeros, MP_PIECE_BUCKETS);
  if (zeros > allowance->zero_buckets) {
    allowance->is_exceeded = true;
    return 0;
  }
  allowance->zero_buckets -= zeros;
  return size;
}

static void freeze(const struct mp_snapshot *snapshot, size_t index, const struct mp_tally *sum,
                   struct allowance *allowance) {
  const struct mp_stack_entry *entry = entry_at(snapshot->view, snapshot->entries[index].ref);
  const struct mp_extras *extras = extras_of(snapshot, index);
  size_t size = 0;
  if (extras) { // The longer of the entry's two histograms decides the size.
    const bool is_live_scan_longer =
        has_live_scan(snapshot, extras) &&
        MP_LOAD(extras->live_scan_histogram.size) > MP_LOAD(extras->histogram.size);
    size = admit_histogram(snapshot->view,
                           is_live_scan_longer ? &extras->live_scan_histogram : &extras->histogram,
                           allowance);
  }
  snapshot->entries[index].bucket_count = (uint32_t)size;
  const struct frozen_entry frozen = {MP_LOAD(entry->thread_name), MP_LOAD(entry->flags), *sum};
  mp_move(frozen_at(snapshot, index), &frozen, MP_WITH_TALLY(struct frozen_entry, snapshot->view));
}

// Copies the size histogram of an entry that has made `allocations`. A running process may have
// made a few more since that was read, which are taken off the largest count. With any other
// difference the histogram is left out.
static void gather_sizes(struct mp_snapshot *snapshot, const struct mp_stack_entry *entry,
                         size_t index, uint64_t allocations, size_t capacity) {
  enum { TOLERANCE_DIVISOR = 32 };
  struct mp_size_counts sizes = mp_stack_entry_sizes(snapshot->view, entry, &snapshot->steps);
  uint64_t total = 0, *largest = sizes.counts;
  size_t used = 0;
  for (uint64_t *count = sizes.counts; count < sizes.counts + MEMPROF_SIZE_BINS; count++) {
    total += *count;
    used += *count != 0;
    largest = *count > *largest ? count : largest;
  }
  if (total - allocations > allocations / TOLERANCE_DIVISOR ||
      used > capacity - snapshot->source.size_row_count)
    return;
  *largest -= total - allocations;
  for (size_t bin = 0; bin < MEMPROF_SIZE_BINS && used; bin++)
    if (sizes.counts[bin]) {
      snapshot->size_rows[snapshot->source.size_row_count++] =
          (struct memprof_size_count){index + 1, bin, sizes.counts[bin]};
      used--;
    }
}

static bool has_histogram(const struct mp_snapshot *snapshot, const struct mp_stack_entry *entry) {
  const struct mp_extras *extras =
      mp_ledger_check(snapshot->view, MP_ACQUIRE(entry->extras), sizeof *extras);
  return extras && (MP_LOAD(extras->histogram.size) || MP_LOAD(extras->live_scan_histogram.size));
}

// Visits the entries from newest to oldest, so a stack's first entry is visited after its other
// parts. Until then, the first entry's slot collects the list of those parts. The numbers must
// count down by one, so that a damaged list cannot yield an entry twice.
static void gather_entries(struct mp_snapshot *snapshot, const struct mp_heap_plan *plan,
                           struct allowance allowance, struct memprof_moment *last) {
  struct mp_snapshot_entry *entries = snapshot->entries;
  size_t index = plan->entry_count;
  mp_fill(entries, 0, plan->entry_count * sizeof *entries);
  const struct mp_stack_entry *entry;
  for (mp_ref ref = plan->newest_entry;
       index && (entry = entry_at(snapshot->view, ref)) && MP_LOAD(entry->number) == index;
       ref = MP_LOAD(entry->older)) {
    index--;
    __builtin_prefetch((const char *)entry - 4 * sizeof *entry);
    struct mp_tally sum;
    mp_tally_clear(&sum, MP_COUNTS_SPLIT);
    mp_stack_entry_add_up(snapshot->view, entry, snapshot->peak, snapshot->live_scan_number, &sum,
                          &snapshot->steps);
    // A further entry without blocks may have the histogram of its scoped entries.
    if (!sum.alloc_count && !entries[index].next_part &&
        !(MP_LOAD(entry->first_number) && has_histogram(snapshot, entry)))
      continue;
    entries[index].ref = ref;
    entries[index].depth = MP_LOAD(entry->depth);
    if (mp_sizes_span_bins(sum.min_size, sum.max_size))
      gather_sizes(snapshot, entry, index, sum.alloc_count, plan->size_row_capacity);
    if (snapshot->frozen)
      freeze(snapshot, index, &sum, &allowance);
    const size_t first = (size_t)MP_LOAD(entry->first_number) - 1;
    entries[index].is_first = first >= index || entries[index].next_part;
    if (!entries[index].is_first) {
      entries[index].next_part = entries[first].next_part;
      entries[first].next_part = (uint32_t)index + 1;
    }
    snapshot->is_empty = false;
    if (sum.live_bytes > 0) {
      last->heap_size += (uint64_t)sum.live_bytes;
      mp_rank_share(last, (struct memprof_share){index + 1, (uint64_t)sum.live_bytes});
    }
  }
  if (allowance.is_exceeded)
    snapshot->run.flags |= MEMPROF_RUN_HISTOGRAMS_LEFT_OUT;
  if (index || !snapshot->steps || !plan->entry_count != !plan->newest_entry)
    snapshot->run.flags |= MEMPROF_RUN_DAMAGED;
  for (; index < plan->entry_count; index++)
    if (entries[index].is_first && entries[index].next_part)
      FOR_EACH_PART(part, snapshot, index) { snapshot->source.part_count++; }
}

// Lists the segments oldest first, so that the executable's come first.
static void gather_segments(struct mp_snapshot *snapshot, const struct mp_snapshot_plan *plan,
                            struct mp_segment *segments) {
  struct mp_segment *const end = segments + plan->segment_count, *first = end;
  char *path = (char *)end;
  size_t path_size, room = plan->paths_size;
  for (const struct mp_listed_segment *listed =
           segment_at(snapshot->view, plan->newest_segment, &path_size);
       listed && first > segments && path_size <= room;
       listed = segment_at(snapshot->view, MP_LOAD(listed->older), &path_size)) {
    *--first = (struct mp_segment){listed->raw, listed->file_offset, listed->stamp,
                                   mp_move(path, listed + 1, path_size)};
    path += path_size;
    room -= path_size;
    path[-1] = '\0';
    if (!mp_segment_is_possible(first->raw)) {
      snapshot->run.flags |= MEMPROF_RUN_DAMAGED;
      first++;
    }
  }
  snapshot->source.segments = first;
  snapshot->source.segment_count = (size_t)(end - first);
}

static void gather_threads(struct mp_snapshot *snapshot) {
  const struct mp_ledger_header *header = snapshot->view->header;
  struct mp_profile_source *source = &snapshot->source;
  mp_move(snapshot->threads, header->ended_threads, sizeof snapshot->threads);
  MP_FOR_EACH_THREAD_TOTALS(totals, snapshot->view, &header->malloc, &snapshot->steps) {
    if (MP_LOAD(totals->thread.id))
      mp_rank_thread(snapshot->threads, totals->thread);
  }
  while (source->thread_count < MP_BUSIEST_THREADS && snapshot->threads[source->thread_count].bytes)
    source->thread_count++;
  char *name = snapshot->thread_names;
  const size_t count = mp_min(MP_ACQUIRE(header->thread_name_count), MP_THREAD_NAME_CAPACITY);
  for (size_t index = 0; index < count; index++, name += mp_text_length(name) + 1) {
    mp_move(name, header->thread_names[index], MP_THREAD_NAME_SIZE);
    name[MP_THREAD_NAME_SIZE] = '\0';
  }
  source->thread_names_size = (size_t)(name - snapshot->thread_names);
}

static void gather_header(struct mp_snapshot *snapshot) {
  const struct mp_ledger_header *header = snapshot->view->header;
  struct mp_profile_source *source = &snapshot->source;
  source->command_size = mp_min(MP_LOAD(header->command_size), MP_COMMAND_CAPACITY);
  mp_move(snapshot->command, header->command, source->command_size);
  if (source->command_size)
    snapshot->command[source->command_size - 1] = '\0';
  source->missing_count = mp_min(MP_LOAD(header->missing_count), MP_MISSING_CAPACITY);
  mp_move(snapshot->missing, header->missing, source->missing_count * sizeof *snapshot->missing);
}

// Points the source at the suppressions and the allocating calls, which stay in the ledger.
static void gather_leak_context(struct mp_snapshot *snapshot) {
  const struct mp_ledger_header *header = snapshot->view->header;
  struct mp_profile_source *source = &snapshot->source;
  const size_t size = MP_ACQUIRE(header->suppressions_size),
               count = MP_ACQUIRE(header->allocating_call_count);
  source->suppressions = mp_ledger_check(snapshot->view, MP_ACQUIRE(header->suppressions), size);
  source->suppressions_size = source->suppressions ? size : 0;
  source->allocating_calls = mp_ledger_check(snapshot->view, MP_LOAD(header->allocating_calls),
                                             count * sizeof *source->allocating_calls);
  source->allocating_call_count = source->allocating_calls ? count : 0;
}

static void gather_peak(struct mp_snapshot *snapshot, const struct mp_heap_totals *heap,
                        uint64_t now) {
  const struct mp_heap_size size = mp_heap_size_now(snapshot->view, heap, &snapshot->steps);
  const bool peak_is_now = size.bytes > MP_LOAD(heap->peak_tracker.peak);
  struct memprof_run *run = &snapshot->run;
  snapshot->peak = peak_is_now ? -1 : MP_LOAD(heap->peak_tracker.peak); // No tally has seen -1.
  *run = snapshot->view->header->run;
  run->flags &= MEMPROF_RUN_CHILDREN_LEFT_OUT | MEMPROF_RUN_COUNTED_ACCESSES |
                MEMPROF_RUN_SPLIT_ACCESSES | MEMPROF_RUN_FOREIGN_ALLOCATOR |
                MEMPROF_RUN_COUNTED_THREADS | MEMPROF_RUN_ATTACHED;
  run->process_count = 1;
  run->peak_time = peak_is_now ? size.allocated_at : MP_LOAD(heap->peak_tracker.peak_time);
  run->duration = mp_max(now, size.allocated_at);
  run->unrecorded_blocks = MP_LOAD(heap->unrecorded_blocks);
  run->unrecorded_bytes = MP_LOAD(heap->unrecorded_bytes);
  run->misuses = MP_LOAD(heap->misuses);
  snapshot->source.moment_count = mp_min(MP_ACQUIRE(heap->moment_count), MP_TIMELINE_CAPACITY);
  mp_move(snapshot->moments, heap->moments,
          snapshot->source.moment_count * sizeof *snapshot->moments);
}

// Takes the snapshot of heap number `index`. Returns the unused rest of the workspace.
static char *take_heap(struct mp_snapshot *snapshot, const struct mp_ledger_view *view,
                       const struct mp_snapshot_plan *whole, size_t index, char *workspace,
                       uint64_t now) {
  const struct mp_heap_plan *plan = &whole->heaps[index];
  const bool has_live_scan = MP_ACQUIRE(view->header->has_live_scan);
  snapshot->view = view;
  snapshot->is_empty = true;
  snapshot->live_scan_number = has_live_scan ? MP_LOAD(view->header->live_scan_number) : 0;
  // Enough steps to visit every shard twenty times. A pool has no shards.
  snapshot->steps = (index ? plan->entry_count : whole->ledger_size / 8) + MP_MIB;
  snapshot->size_rows = (struct memprof_size_count *)workspace;
  workspace += plan->size_row_capacity * sizeof *snapshot->size_rows;
  snapshot->entries = (struct mp_snapshot_entry *)workspace;
  workspace += plan->entry_count * sizeof *snapshot->entries;
  snapshot->frozen = whole->is_frozen ? workspace : NULL;
  mp_move(snapshot->pool_name, plan->heap->name, MP_POOL_NAME_SIZE);
  snapshot->pool_name[MP_POOL_NAME_SIZE - 1] = '\0';
  snapshot->source = (struct mp_profile_source){.stacks = snapshot,
                                                .stack_count = plan->entry_count,
                                                .outline = outline_at,
                                                .frames = frames_at,
                                                .figures = figures_at,
                                                .bucket = bucket_at,
                                                .part = part_at,
                                                .size_rows = snapshot->size_rows,
                                                .retainer = retainer_at,
                                                .run = &snapshot->run,
                                                .command = snapshot->command,
                                                .moments = snapshot->moments,
                                                .thread_names = snapshot->thread_names,
                                                .threads = snapshot->threads,
                                                .missing = snapshot->missing,
                                                .pool_name = index ? snapshot->pool_name : NULL};
  gather_peak(snapshot, plan->heap, now);
  struct memprof_moment *last = &snapshot->moments[snapshot->source.moment_count++];
  *last = (struct memprof_moment){.time = snapshot->run.duration};
  const struct allowance for_histograms = {whole->ledger_size / sizeof(struct mp_histogram_piece),
                                           whole->zero_bucket_limit, false};
  gather_entries(snapshot, plan, index ? (struct allowance){0, 0, false} : for_histograms, last);
  if (!has_live_scan && last->heap_size)
    snapshot->run.flags |= MEMPROF_RUN_LIVES_MISSING;
  return whole->is_frozen ? (char *)frozen_at(snapshot, plan->entry_count) : workspace;
}

void mp_snapshot_take(struct mp_snapshot *snapshot, const struct mp_ledger_view *view,
                      const struct mp_snapshot_plan *plan, void *workspace, uint64_t now) {
  char *rest = take_heap(snapshot, view, plan, 0, workspace, now);
  const struct mp_profile_source **link = &snapshot->source.first_pool;
  for (size_t index = 1; index < plan->heap_count; index++) {
    struct mp_snapshot *pool = (struct mp_snapshot *)rest;
    rest = take_heap(pool, view, plan, index, (char *)(pool + 1), now);
    *link = &pool->source;
    link = &pool->source.next_pool;
  }
  mp_gather_scopes(snapshot, plan, rest);
  rest += mp_scopes_workspace_size(plan);
  mp_gather_resident(snapshot, plan, rest);
  rest += plan->resident_stack_count * MP_RESIDENT_STACK_WORKSPACE;
  gather_segments(snapshot, plan, (struct mp_segment *)rest);
  gather_header(snapshot);
  gather_leak_context(snapshot);
  snapshot->source.retainer_count = mp_min(MP_LOAD(view->header->retainer_count),
                                           plan->ledger_size / sizeof(struct memprof_holder));
  gather_threads(snapshot);
}

// A pool's profile copies what the enclosing profile says about the process. Pools are never
// sampled, and have no leak scan.
static void conclude_pool(struct mp_snapshot *pool, const struct mp_snapshot *whole) {
  const uint64_t own_flags = MEMPROF_RUN_LIVES_MISSING | MEMPROF_RUN_DAMAGED,
                 of_malloc = MEMPROF_RUN_COUNTED_ACCESSES | MEMPROF_RUN_SPLIT_ACCESSES |
                             MEMPROF_RUN_FOREIGN_ALLOCATOR | MEMPROF_RUN_LIVES_MISSING |
                             MEMPROF_RUN_FLAGS_OF_SCOPES;
  const struct memprof_run own = pool->run;
  pool->run = whole->run;
  pool->run.flags = (whole->run.flags & ~of_malloc) | (own.flags & own_flags);
  pool->run.duration = mp_max(own.duration, whole->run.duration);
  pool->run.peak_time = own.peak_time;
  pool->run.unrecorded_blocks = own.unrecorded_blocks;
  pool->run.unrecorded_bytes = own.unrecorded_bytes;
  pool->run.misuses = own.misuses;
  pool->run.sample_interval = pool->run.unjoined_threads = 0;
  pool->run.marking = pool->run.retention = MEMPROF_MARKING_OFF;
  pool->source.segments = whole->source.segments;
  pool->source.segment_count = whole->source.segment_count;
  pool->source.command = whole->source.command;
  pool->source.command_size = whole->source.command_size;
  pool->source.thread_names = whole->source.thread_names;
  pool->source.thread_names_size = whole->source.thread_names_size;
  for (size_t index = 0, near = 0; index < pool->source.moment_count; index++) {
    while (near + 1 < whole->source.moment_count &&
           whole->moments[near].time < pool->moments[index].time)
      near++;
    pool->moments[index].resident_size = whole->moments[near].resident_size;
  }
}

// One profile with no MemInfoBlock fails a whole `llvm-profdata merge`. So it is written only if it
// has something else to show, or in the first process of a program that was built for profiling,
// where the lack of a file would be a puzzle.
static bool is_worth_a_file(const struct mp_snapshot *snapshot) {
  const struct mp_ledger_header *header = snapshot->view->header;
  const struct memprof_run *run = &snapshot->run;
  const struct memprof_picture *highest = snapshot->rss_samples;
  if (!snapshot->is_empty || run->unrecorded_blocks || snapshot->source.missing_count ||
      snapshot->source.first_pool || run->flags & MEMPROF_RUN_FLAGS_OF_SCOPES ||
      run->flags & (MEMPROF_RUN_FOREIGN_ALLOCATOR | MEMPROF_RUN_DAMAGED | MEMPROF_RUN_ATTACHED) ||
      (MP_LOAD(header->resident.has_mapped) && highest->parts[MEMPROF_IN_MAPPINGS] >= MP_MIB / 2))
    return true;
  // A gate must learn that a program was cut short, even before its first allocation. Statuses
  // from 124 up are how `timeout` and shells report that.
  if (!MP_LOAD(header->is_child) &&
      (run->end == MEMPROF_END_SIGNAL || (run->end == MEMPROF_END_EXIT && run->exit_status >= 124)))
    return true;
  return run->end != MEMPROF_END_EXEC &&
         (run->flags & MEMPROF_RUN_COUNTED_ACCESSES
              ? !MP_LOAD(header->is_child)
              : mp_excess(mp_rss_sample_total(highest), highest->shared) >= 4 * MP_MIB);
}

bool mp_snapshot_has_entry(const struct mp_snapshot *snapshot, uint64_t number) {
  return number - 1 < snapshot->source.stack_count && snapshot->entries[number - 1].ref;
}

bool mp_snapshot_conclude(struct mp_snapshot *snapshot) {
  struct mp_ledger_header *header = snapshot->view->header;
  struct memprof_run *run = &snapshot->run;
  const bool is_over = run->end != MEMPROF_END_NONE && run->end != MEMPROF_END_EXEC;
  run->flags |= run->end == MEMPROF_END_NONE ? MEMPROF_RUN_UNFINISHED
                : is_over                    ? 0
                                             : MEMPROF_RUN_REPLACED;
  // The final profile must outrank a snapshot that the collector was taking at the same moment.
  run->sequence = MP_FETCH_ADD(header->run.sequence, 1) + 1 + ((uint64_t)is_over << 32);
  if (run->marking != MEMPROF_MARKING_DONE)
    snapshot->source.retainer_count = 0;
  mp_conclude_resident(snapshot);
  for (const struct mp_profile_source *pool = snapshot->source.first_pool; pool;
       pool = pool->next_pool)
    conclude_pool(pool->stacks, snapshot);
  return is_worth_a_file(snapshot);
}
