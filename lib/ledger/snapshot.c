#include "ledger/snapshot.h"

#include "common/bytes.h"
#include "ledger/reading.h"
#include "ledger/snapshot_resident.h"

#define ZERO_BUCKET_LIMIT ((size_t)1 << 28)

// By row number less 1.
struct mp_snapshot_row {
  mp_ref ref;              // 0 if it is left out.
  uint32_t next_part : 31; // The number of the stack's next row, which is higher.
  uint32_t is_first : 1;
};

struct frozen_row {
  uint32_t bucket_count;
  uint16_t thread_name;
  uint8_t depth, flags;
  struct mp_tally tally;
};

static const struct mp_row *row_at(const struct mp_ledger_view *view, mp_ref ref) {
  return mp_ledger_check(view, ref, MP_WITH_TALLY(struct mp_row, view));
}

// NULL unless it is there with its path, whose size is read once.
static const struct mp_listed_segment *segment_at(const struct mp_ledger_view *view, mp_ref ref,
                                                  size_t *path_size) {
  const struct mp_listed_segment *segment = mp_ledger_check(view, ref, sizeof *segment);
  *path_size = segment ? MP_LOAD(segment->path_size) : 0;
  return *path_size && *path_size <= PATH_MAX
             ? mp_ledger_check(view, ref, sizeof *segment + *path_size)
             : NULL;
}

static void plan_books(const struct mp_ledger_view *view, struct mp_snapshot_plan *plan) {
  size_t rows_left = plan->ledger_size / MP_WITH_TALLY(struct mp_row, view);
  for (size_t number = 0; number <= MP_POOL_CAPACITY; number++) {
    const mp_ref ref = number ? MP_ACQUIRE(view->header->pools[number - 1]) : 0;
    const struct mp_book *book = !number ? &view->header->malloc
                                 : ref % (MP_CACHE_LINE / sizeof(uint64_t))
                                     ? NULL
                                     : mp_ledger_check(view, ref, sizeof *book);
    if (!book)
      continue;
    const mp_ref newest = MP_ACQUIRE(book->newest_row);
    const struct mp_row *row = row_at(view, newest);
    const size_t count = row ? mp_min(MP_LOAD(row->number), rows_left) : 0;
    plan->books[plan->book_count++] = (struct mp_book_plan){book, newest, (uint32_t)count};
    rows_left -= count;
  }
}

struct mp_snapshot_plan mp_snapshot_prepare(const struct mp_ledger_view *view, size_t ledger_size,
                                            bool is_frozen) {
  struct mp_snapshot_plan plan = {
      .ledger_size = ledger_size, .zero_bucket_limit = ZERO_BUCKET_LIMIT, .is_frozen = is_frozen};
  plan_books(view, &plan);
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
  size_t size = (plan->book_count - 1) * sizeof(struct mp_snapshot) +
                plan->resident_stack_count * MP_RESIDENT_STACK_WORKSPACE +
                plan->segment_count * sizeof(struct mp_segment) + plan->paths_size;
  for (size_t index = 0; index < plan->book_count; index++)
    size += plan->books[index].row_count *
            (sizeof(struct mp_snapshot_row) +
             (plan->is_frozen ? MP_WITH_TALLY(struct frozen_row, view) : 0));
  return size;
}

static struct frozen_row *frozen_at(const struct mp_snapshot *snapshot, size_t index) {
  return (struct frozen_row *)(snapshot->frozen +
                               index * MP_WITH_TALLY(struct frozen_row, snapshot->view));
}

static const struct mp_annex *annex_of(const struct mp_snapshot *snapshot, size_t index) {
  const struct mp_row *row = row_at(snapshot->view, snapshot->rows[index].ref);
  return mp_ledger_check(snapshot->view, MP_ACQUIRE(row->annex), sizeof(struct mp_annex));
}

static bool has_survey(const struct mp_snapshot *snapshot, const struct mp_annex *annex) {
  return annex && snapshot->survey_number &&
         MP_LOAD(annex->survey_number) == snapshot->survey_number;
}

// All but the tally.
static struct frozen_row describe(const struct mp_snapshot *snapshot, size_t index) {
  const struct mp_row *row = row_at(snapshot->view, snapshot->rows[index].ref);
  struct frozen_row result;
  if (snapshot->frozen) {
    __builtin_memcpy(&result, frozen_at(snapshot, index), offsetof(struct frozen_row, tally));
    return result;
  }
  result.bucket_count = 0;
  result.thread_name = MP_LOAD(row->thread_name);
  result.depth = MP_LOAD(row->depth);
  result.flags = MP_LOAD(row->flags);
  return result;
}

static void add_row(struct mp_snapshot *snapshot, size_t index, struct mp_tally *sum) {
  if (snapshot->frozen)
    mp_tally_merge(sum, &frozen_at(snapshot, index)->tally, snapshot->peak,
                   snapshot->view->counting);
  else
    mp_row_add_up(snapshot->view, row_at(snapshot->view, snapshot->rows[index].ref), snapshot->peak,
                  snapshot->survey_number, sum, &snapshot->steps);
}

#define FOR_EACH_PART(part, snapshot, index)                                                       \
  for (size_t part = index; (part) != SIZE_MAX;                                                    \
       (part) = (size_t)(snapshot)->rows[part].next_part - 1)

static bool outline_at(void *context, size_t index, struct mp_stack_outline *outline) {
  const struct mp_snapshot *snapshot = context;
  if (!snapshot->rows[index].is_first)
    return false;
  *outline = (struct mp_stack_outline){index + 1, describe(snapshot, index).depth, 0};
  if (snapshot->frozen)
    FOR_EACH_PART(part, snapshot, index) {
      outline->bucket_count =
          mp_max(outline->bucket_count, frozen_at(snapshot, part)->bucket_count);
    }
  return true;
}

static const uint64_t *frames_at(void *context, size_t index, size_t depth) {
  struct mp_snapshot *snapshot = context;
  mp_row_frames(snapshot->view, snapshot->rows[index].ref, depth, snapshot->frames);
  return snapshot->frames;
}

static void figures_at(void *context, size_t index, struct mp_mib *mib,
                       struct memprof_context *figures) {
  struct mp_snapshot *snapshot = context;
  const struct frozen_row first = describe(snapshot, index);
  struct mp_tally sum;
  mp_tally_clear(&sum, MP_COUNTS_SPLIT);
  FOR_EACH_PART(part, snapshot, index) { add_row(snapshot, part, &sum); }
  *figures = (struct memprof_context){
      .flags = first.flags, .thread_name = snapshot->rows[index].next_part ? 0 : first.thread_name};
  mp_tally_report(&sum, snapshot->view->counting, mib, figures);
}

// Goes through the rows of the stacks that have several.
static void part_at(void *context, size_t number, struct memprof_part *part, struct mp_mib *mib,
                    struct memprof_context *figures) {
  struct mp_snapshot *snapshot = context;
  const struct mp_snapshot_row *rows = snapshot->rows;
  if (!number)
    snapshot->part_row = snapshot->next_part = 0;
  while (!snapshot->next_part) { // `part_row` is the number of the stack's first row.
    size_t index = snapshot->part_row++;
    snapshot->next_part = rows[index].is_first && rows[index].next_part ? index + 1 : 0;
  }
  const size_t index = snapshot->next_part - 1;
  snapshot->next_part = rows[index].next_part;
  struct mp_tally sum;
  mp_tally_clear(&sum, MP_COUNTS_SPLIT);
  add_row(snapshot, index, &sum);
  mp_tally_report(&sum, snapshot->view->counting, mib, figures);
  *part = (struct memprof_part){.id = index + 1,
                                .stack_id = snapshot->part_row,
                                .thread_name = describe(snapshot, index).thread_name};
}

// Adds the piece at `*place` if it is the wanted one, and moves on.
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
      if (!bucket) {
        const struct mp_annex *annex = annex_of(snapshot, part);
        place[0] = annex ? MP_ACQUIRE(annex->histogram.pieces) : 0;
        place[1] = has_survey(snapshot, annex) ? MP_ACQUIRE(annex->survey_histogram.pieces) : 0;
      }
      add_piece(snapshot, place++);
      add_piece(snapshot, place++);
    }
  }
  return snapshot->buckets.counts[bucket % MP_PIECE_BUCKETS];
}

static struct memprof_holder holder_at(void *context, size_t index) {
  struct mp_snapshot *snapshot = context;
  if (index % MP_PIECE_HOLDERS == 0) {
    const mp_ref ref =
        index ? snapshot->next_holders : MP_LOAD(snapshot->view->header->first_holders);
    snapshot->holders = mp_ledger_check(snapshot->view, ref, sizeof *snapshot->holders);
    snapshot->next_holders = snapshot->holders ? MP_LOAD(snapshot->holders->next) : 0;
  }
  return snapshot->holders ? snapshot->holders->holders[index % MP_PIECE_HOLDERS]
                           : (struct memprof_holder){.kind = MEMPROF_HOLDER_OTHER};
}

// What the histograms of the rows that are still to come may have.
struct allowance {
  size_t pieces, zero_buckets;
  bool is_exceeded;
};

// Returns its size, or 0 if it does not fit.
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
  const struct mp_row *row = row_at(snapshot->view, snapshot->rows[index].ref);
  const struct mp_annex *annex = annex_of(snapshot, index);
  size_t size = 0;
  if (annex) { // The longer of the two decides.
    const bool is_survey_longer =
        has_survey(snapshot, annex) &&
        MP_LOAD(annex->survey_histogram.size) > MP_LOAD(annex->histogram.size);
    size = admit_histogram(
        snapshot->view, is_survey_longer ? &annex->survey_histogram : &annex->histogram, allowance);
  }
  const struct frozen_row frozen = {(uint32_t)size, MP_LOAD(row->thread_name), MP_LOAD(row->depth),
                                    MP_LOAD(row->flags), *sum};
  mp_move(frozen_at(snapshot, index), &frozen, MP_WITH_TALLY(struct frozen_row, snapshot->view));
}

// From the newest to the oldest, so a stack's first row comes after its others. Until then its
// entry holds the list of those. The numbers must count down, so no row is taken twice.
static void gather_rows(struct mp_snapshot *snapshot, const struct mp_book_plan *plan,
                        struct allowance allowance, struct memprof_moment *last) {
  struct mp_snapshot_row *rows = snapshot->rows;
  size_t index = plan->row_count;
  mp_fill(rows, 0, plan->row_count * sizeof *rows);
  const struct mp_row *row;
  for (mp_ref ref = plan->newest_row;
       index && (row = row_at(snapshot->view, ref)) && MP_LOAD(row->number) == index;
       ref = MP_LOAD(row->older)) {
    index--;
    __builtin_prefetch((const char *)row - 4 * sizeof *row);
    struct mp_tally sum;
    mp_tally_clear(&sum, MP_COUNTS_SPLIT);
    mp_row_add_up(snapshot->view, row, snapshot->peak, snapshot->survey_number, &sum,
                  &snapshot->steps);
    if (!sum.alloc_count && !rows[index].next_part)
      continue;
    rows[index].ref = ref;
    if (snapshot->frozen)
      freeze(snapshot, index, &sum, &allowance);
    const size_t first = (size_t)MP_LOAD(row->first_number) - 1;
    rows[index].is_first = first >= index || rows[index].next_part;
    if (!rows[index].is_first) {
      rows[index].next_part = rows[first].next_part;
      rows[first].next_part = (uint32_t)index + 1;
    }
    snapshot->is_empty = false;
    if (sum.live_bytes > 0) {
      last->heap_size += (uint64_t)sum.live_bytes;
      mp_rank_share(last, (struct memprof_share){index + 1, (uint64_t)sum.live_bytes});
    }
  }
  if (allowance.is_exceeded)
    snapshot->run.flags |= MEMPROF_RUN_HISTOGRAMS_LEFT_OUT;
  if (index || !snapshot->steps || !plan->row_count != !plan->newest_row)
    snapshot->run.flags |= MEMPROF_RUN_DAMAGED;
  for (; index < plan->row_count; index++)
    if (rows[index].is_first && rows[index].next_part)
      FOR_EACH_PART(part, snapshot, index) { snapshot->source.part_count++; }
}

// The oldest comes first, which is the program's.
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
  MP_FOR_EACH_SHEET(sheet, snapshot->view, &header->malloc, &snapshot->steps) {
    if (MP_LOAD(sheet->thread.id))
      mp_rank_thread(snapshot->threads, sheet->thread);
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
  source->owed_count = mp_min(MP_LOAD(header->owed_count), MP_OWED_CAPACITY);
  mp_move(snapshot->owed, header->owed, source->owed_count * sizeof *snapshot->owed);
}

static void gather_level(struct mp_snapshot *snapshot, const struct mp_book *book, uint64_t now) {
  const struct mp_heap_size heap = mp_heap_size_now(snapshot->view, book, &snapshot->steps);
  const bool peak_is_now = heap.bytes > MP_LOAD(book->level.peak);
  struct memprof_run *run = &snapshot->run;
  snapshot->peak = peak_is_now ? -1 : MP_LOAD(book->level.peak); // No tally has seen -1.
  *run = snapshot->view->header->run;
  run->flags &= MEMPROF_RUN_COUNTED_ACCESSES | MEMPROF_RUN_SPLIT_ACCESSES |
                MEMPROF_RUN_FOREIGN_ALLOCATOR | MEMPROF_RUN_COUNTED_THREADS | MEMPROF_RUN_ATTACHED;
  run->process_count = 1;
  run->peak_time = peak_is_now ? heap.allocated_at : MP_LOAD(book->level.peak_time);
  run->duration = mp_max(now, heap.allocated_at);
  run->unrecorded_blocks = MP_LOAD(book->unrecorded_blocks);
  run->unrecorded_bytes = MP_LOAD(book->unrecorded_bytes);
  run->misuses = MP_LOAD(book->misuses);
  snapshot->source.moment_count = mp_min(MP_ACQUIRE(book->moment_count), MP_TIMELINE_CAPACITY);
  mp_move(snapshot->moments, book->moments,
          snapshot->source.moment_count * sizeof *snapshot->moments);
}

// Returns the rest of the workspace.
static char *take_book(struct mp_snapshot *snapshot, const struct mp_ledger_view *view,
                       const struct mp_snapshot_plan *whole, size_t index, char *workspace,
                       uint64_t now) {
  const struct mp_book_plan *plan = &whole->books[index];
  const bool is_surveyed = MP_ACQUIRE(view->header->is_surveyed);
  snapshot->view = view;
  snapshot->is_empty = true;
  snapshot->survey_number = is_surveyed ? MP_LOAD(view->header->survey_number) : 0;
  // Enough for every guest twenty times. A pool has none.
  snapshot->steps = (index ? plan->row_count : whole->ledger_size / 8) + MP_MIB;
  snapshot->rows = (struct mp_snapshot_row *)workspace;
  workspace += plan->row_count * sizeof *snapshot->rows;
  snapshot->frozen = whole->is_frozen ? workspace : NULL;
  mp_move(snapshot->pool_name, plan->book->name, MP_POOL_NAME_SIZE);
  snapshot->pool_name[MP_POOL_NAME_SIZE - 1] = '\0';
  snapshot->source = (struct mp_profile_source){.stacks = snapshot,
                                                .stack_count = plan->row_count,
                                                .outline = outline_at,
                                                .frames = frames_at,
                                                .figures = figures_at,
                                                .bucket = bucket_at,
                                                .part = part_at,
                                                .holder = holder_at,
                                                .run = &snapshot->run,
                                                .command = snapshot->command,
                                                .moments = snapshot->moments,
                                                .thread_names = snapshot->thread_names,
                                                .threads = snapshot->threads,
                                                .owed = snapshot->owed,
                                                .pool_name = index ? snapshot->pool_name : NULL};
  gather_level(snapshot, plan->book, now);
  struct memprof_moment *last = &snapshot->moments[snapshot->source.moment_count++];
  *last = (struct memprof_moment){.time = snapshot->run.duration};
  const struct allowance for_histograms = {whole->ledger_size / sizeof(struct mp_histogram_piece),
                                           whole->zero_bucket_limit, false};
  gather_rows(snapshot, plan, index ? (struct allowance){0, 0, false} : for_histograms, last);
  if (!is_surveyed && last->heap_size)
    snapshot->run.flags |= MEMPROF_RUN_LIVES_MISSING;
  return whole->is_frozen ? (char *)frozen_at(snapshot, plan->row_count) : workspace;
}

void mp_snapshot_take(struct mp_snapshot *snapshot, const struct mp_ledger_view *view,
                      const struct mp_snapshot_plan *plan, void *workspace, uint64_t now) {
  char *rest = take_book(snapshot, view, plan, 0, workspace, now);
  const struct mp_profile_source **link = &snapshot->source.first_pool;
  for (size_t index = 1; index < plan->book_count; index++) {
    struct mp_snapshot *pool = (struct mp_snapshot *)rest;
    rest = take_book(pool, view, plan, index, (char *)(pool + 1), now);
    *link = &pool->source;
    link = &pool->source.next_pool;
  }
  mp_gather_resident(snapshot, plan, rest);
  rest += plan->resident_stack_count * MP_RESIDENT_STACK_WORKSPACE;
  gather_segments(snapshot, plan, (struct mp_segment *)rest);
  gather_header(snapshot);
  snapshot->source.holder_count = mp_min(MP_LOAD(view->header->holder_count),
                                         plan->ledger_size / sizeof(struct memprof_holder));
  gather_threads(snapshot);
}

// A pool's profile says the same of the process as the one around it. Every block is recorded.
static void conclude_pool(struct mp_snapshot *pool, const struct mp_snapshot *whole) {
  const uint64_t own_flags = MEMPROF_RUN_LIVES_MISSING | MEMPROF_RUN_DAMAGED,
                 of_malloc = MEMPROF_RUN_COUNTED_ACCESSES | MEMPROF_RUN_SPLIT_ACCESSES |
                             MEMPROF_RUN_FOREIGN_ALLOCATOR | MEMPROF_RUN_LIVES_MISSING;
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
  const struct memprof_picture *highest = snapshot->pictures;
  if (!snapshot->is_empty || run->unrecorded_blocks || snapshot->source.owed_count ||
      snapshot->source.first_pool ||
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
              : mp_excess(mp_picture_total(highest), highest->shared) >= 4 * MP_MIB);
}

void mp_withdraw_marking(struct memprof_run *run) {
  const uint64_t lack =
      run->sample_interval ? MEMPROF_MARKING_SAMPLED : MEMPROF_MARKING_NO_OCCASION;
  MP_STORE(run->marking, run->marking ? lack : MEMPROF_MARKING_OFF);
  MP_STORE(run->retention, run->retention ? lack : MEMPROF_MARKING_OFF);
}

bool mp_snapshot_conclude(struct mp_snapshot *snapshot) {
  struct mp_ledger_header *header = snapshot->view->header;
  struct memprof_run *run = &snapshot->run;
  const bool is_over = run->end != MEMPROF_END_NONE && run->end != MEMPROF_END_EXEC;
  run->flags |= run->end == MEMPROF_END_NONE ? MEMPROF_RUN_UNFINISHED
                : is_over                    ? 0
                                             : MEMPROF_RUN_REPLACED;
  // The last outranks a snapshot that the tool was taking at the same moment.
  run->sequence = MP_FETCH_ADD(header->run.sequence, 1) + 1 + ((uint64_t)is_over << 32);
  if (run->marking != MEMPROF_MARKING_DONE)
    snapshot->source.holder_count = 0;
  mp_conclude_resident(snapshot);
  for (const struct mp_profile_source *pool = snapshot->source.first_pool; pool;
       pool = pool->next_pool)
    conclude_pool(pool->stacks, snapshot);
  return is_worth_a_file(snapshot);
}
