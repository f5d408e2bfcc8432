#include "recorder/snapshot.h"

#include "common/bytes.h"
#include "common/mapping.h"
#include "common/modules.h"
#include "common/process.h"
#include "recorder/recorder.h"
#include "recorder/timeline.h"

struct live_totals {
  struct mp_mib with_freed;
  uint64_t bytes, blocks;
  struct mp_histogram *histogram;
};

struct mp_snapshot_stack {
  const struct mp_stack *stack; // NULL if it is left out.
  struct live_totals *live;
  size_t bucket_count;
};

// A small profile needs no new mapping, so it is written even when none is to be had.
static char reserve[512 * MP_KIB];
static size_t reserve_used;

static void merge_freed(const struct mp_stack *stack, struct mp_mib *mib) {
  mp_mib_clear(mib);
  for (const struct mp_site *site = mp_first_site(stack); site; site = site->next)
    mp_mib_merge(mib, &site->freed);
}

static void add_live_block(void *context, const struct mp_live_block *block) {
  struct mp_snapshot *snapshot = context;
  if (block->site->owner < mp_first_identity ||
      block->site->stack->id > snapshot->source.stack_count)
    return;
  struct mp_snapshot_stack *entry = &snapshot->stacks[block->site->stack->id - 1];
  if (!entry->live) {
    entry->live =
        mp_arena_take(&snapshot->arena, sizeof *entry->live, _Alignof(struct live_totals));
    if (!entry->live) {
      snapshot->run.unrecorded_blocks += block->weight;
      snapshot->run.unrecorded_bytes += block->size * block->weight;
      return;
    }
    merge_freed(block->site->stack, &entry->live->with_freed);
  }
  struct mp_block_life life = mp_life_until(block, snapshot->now, snapshot->cpu);
  life.alloc_time = mp_min(life.alloc_time, snapshot->now); // Junk if it was freed as we read it.
  life.dealloc_time = snapshot->now;
  mp_mib_add(&entry->live->with_freed, &life, block->weight);
  entry->live->bytes += block->size * block->weight;
  entry->live->blocks += block->weight;
  if (block->buckets)
    mp_histogram_add(&entry->live->histogram, &snapshot->arena, block);
}

static size_t size_of(const struct mp_histogram *histogram) {
  return histogram ? MP_LOAD(histogram->size) : 0;
}

// Settles whether the stack is written and with how many buckets, which must not change later.
static void fix_outline(struct mp_snapshot *snapshot, const struct mp_stack *stack) {
  struct mp_snapshot_stack *entry = &snapshot->stacks[stack->id - 1];
  bool has_blocks = entry->live;
  entry->bucket_count = entry->live ? size_of(entry->live->histogram) : 0;
  for (const struct mp_site *site = mp_first_site(stack); site; site = site->next) {
    has_blocks |= MP_LOAD(site->freed.alloc_count) > 0;
    entry->bucket_count = mp_max(entry->bucket_count, size_of(MP_ACQUIRE(site->histogram)));
  }
  entry->stack = has_blocks ? stack : NULL;
  snapshot->is_empty &= !has_blocks;
}

static bool outline_at(void *context, size_t index, struct mp_stack_outline *outline) {
  const struct mp_snapshot_stack *entry = &((struct mp_snapshot *)context)->stacks[index];
  if (entry->stack)
    *outline = (struct mp_stack_outline){entry->stack->id, entry->stack->frames,
                                         entry->stack->depth, entry->bucket_count};
  return entry->stack;
}

static void figures_at(void *context, size_t index, struct mp_mib *mib,
                       struct memprof_context *figures) {
  const struct mp_snapshot *snapshot = context;
  const struct mp_snapshot_stack *entry = &snapshot->stacks[index];
  *figures = (struct memprof_context){.flags = entry->stack->flags};
  if (entry->live) {
    *mib = entry->live->with_freed;
    figures->live_bytes = entry->live->bytes;
    figures->live_blocks = entry->live->blocks;
  } else {
    merge_freed(entry->stack, mib);
  }
  if (!mp_store_counts_accesses)
    mp_mib_mark_uncounted(mib);

  int64_t peak_bytes = 0, peak_blocks = 0;
  for (const struct mp_site *site = mp_first_site(entry->stack); site; site = site->next) {
    bool settled = !snapshot->peak_is_now && site->peak_seen == MP_LOAD(mp_level.peak);
    peak_bytes += settled ? site->peak_bytes : site->live_bytes;
    peak_blocks += settled ? site->peak_blocks : site->live_blocks;
    figures->temporary_blocks += site->temporary_blocks;
    figures->regrown_blocks += site->regrown_blocks;
    figures->regrown_bytes += site->regrown_bytes;
  }
  if (peak_bytes > 0 && peak_blocks > 0) {
    figures->peak_bytes = (uint64_t)peak_bytes;
    figures->peak_blocks = (uint64_t)peak_blocks;
  }
}

static uint64_t count_in(const struct mp_histogram *histogram, size_t bucket) {
  return bucket < size_of(histogram) ? histogram->counts[bucket] : 0;
}

static uint64_t bucket_at(void *context, size_t index, size_t bucket) {
  const struct mp_snapshot_stack *entry = &((struct mp_snapshot *)context)->stacks[index];
  uint64_t count = entry->live ? count_in(entry->live->histogram, bucket) : 0;
  for (const struct mp_site *site = mp_first_site(entry->stack); site; site = site->next)
    count += count_in(MP_ACQUIRE(site->histogram), bucket);
  return count;
}

static uint64_t last_allocation_time(void) {
  uint64_t time = 0;
  for (const struct mp_thread *thread = mp_threads_newest(); thread; thread = thread->older)
    if (MP_LOAD(thread->identity) >= mp_first_identity)
      time = mp_max(time, MP_LOAD(thread->last_allocation_time));
  return time;
}

static void describe_run(struct mp_snapshot *snapshot) {
  snapshot->peak_is_now = (int64_t)mp_level_now() > MP_LOAD(mp_level.peak);
  snapshot->run = (struct memprof_run){
      .flags = mp_store_counts_accesses ? MEMPROF_RUN_COUNTED_ACCESSES : 0,
      .process_count = 1,
      .process_id = (uint64_t)mp_process_id(),
      .duration = snapshot->now,
      .peak_time = snapshot->peak_is_now ? last_allocation_time() : MP_LOAD(mp_level.peak_time),
      .peak_resident_size = mp_process_peak_resident_size(),
      .depth_limit = mp_recorder_settings.depth_limit,
      .unrecorded_blocks = MP_LOAD(mp_losses.blocks),
      .unrecorded_bytes = MP_LOAD(mp_losses.bytes),
  };
}

bool mp_snapshot_take(struct mp_snapshot *snapshot) {
  const struct mp_stack *newest = MP_ACQUIRE(mp_depot.newest);
  size_t stack_count = newest ? newest->id : 0, segment_count = mp_modules_list_segments(NULL, 0);
  *snapshot =
      (struct mp_snapshot){.is_empty = true, .now = mp_clock_read(), .cpu = mp_current_cpu()};
  struct mp_arena *arena = &snapshot->arena;
  mp_fill(reserve, 0, reserve_used);
  reserve_used = sizeof reserve; // Until it is dropped; a fork may come between.
  mp_arena_begin_in(arena, reserve, sizeof reserve);
  struct mp_segment *segments = mp_arena_take(arena, segment_count * sizeof *segments, 8);
  snapshot->stacks = mp_arena_take(arena, stack_count * sizeof *snapshot->stacks, 8);
  struct memprof_moment *moments =
      mp_arena_take(arena, (MP_TIMELINE_CAPACITY + 1) * sizeof *moments, 8);
  if (!segments || !snapshot->stacks || !moments)
    return false;

  mp_modules_list_segments(segments, segment_count);
  describe_run(snapshot);
  snapshot->source = (struct mp_profile_source){
      .segments = segments,
      .segment_count = segment_count,
      .stacks = snapshot,
      .stack_count = stack_count,
      .outline = outline_at,
      .figures = figures_at,
      .bucket = bucket_at,
      .run = &snapshot->run,
      .moments = moments,
      .moment_count = mp_timeline_copy(moments, snapshot->now),
  };
  if (stack_count) // A forked child often has none, but all of its parent's blocks.
    mp_store_for_each_live(add_live_block, snapshot);
  for (const struct mp_stack *stack = newest; stack; stack = stack->older)
    fix_outline(snapshot, stack);
  return true;
}

void mp_snapshot_drop(struct mp_snapshot *snapshot) {
  reserve_used = mp_min(snapshot->arena.next - (uintptr_t)reserve, sizeof reserve);
  mp_arena_drop(&snapshot->arena);
}
