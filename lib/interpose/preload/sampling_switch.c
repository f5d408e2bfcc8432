#include "interpose/preload/sampling_switch.h"

#include "interpose/preload/mismatches.h"
#include "interpose/preload/rounding.h"
#include "interpose/preload/tracking.h"
#include "recorder/large_blocks.h"
#include "recorder/stale_pointers.h"
#include "runtime/leak_scan.h"
#include "runtime/options.h"

enum {
  // This many stacks get groups, in a direct-mapped table. The blocks of the others are sampled one
  // by one, since a record for each of very many stacks could take more than is given back.
  GROUP_BITS = 11,
  GROUPS_PER_INTERVAL = 4, // As many records as the sampler keeps for the same bytes.
};

// Blocks of one stack, and the one that is chosen so far.
struct group {
  uint64_t key, bytes;
  uintptr_t address;
  uint64_t size, time;
  uint32_t cpu;
};

struct switching {
  struct mp_thread *self;
  struct group *groups; // NULL when out of memory.
  struct mp_sampler sampler;
  uint64_t interval, random;
  int64_t heap_change;
};

// Returns a number below `bound`, from a linear congruential generator's high bits.
static uint64_t draw(struct switching *job, uint64_t bound) {
  job->random = job->random * MP_HASH_MULTIPLIER + 1;
  return (job->random >> 32) * bound >> 32;
}

// Adds a block's weights to the live figures, or with `sign` -1 subtracts them.
static void count_live(struct switching *job, const struct mp_live_block *block, int64_t sign) {
  struct mp_thread *self = job->self;
  const int64_t blocks = sign * (int64_t)block->weights.totals,
                heap_blocks = sign * (int64_t)block->weights.heap_size;
  self->totals->rounding += heap_blocks * (int64_t)mp_rounding_of(block->size);
  if (block->key < self->first_key) // From before a fork, and so not in this process's figures.
    return;
  job->heap_change += heap_blocks * (int64_t)block->size;
  struct mp_tally *tally = mp_tally_for(&self->shards, &self->maker, block->key);
  if (!tally)
    return;
  mp_tally_settle(tally, MP_LOAD(self->peak_tracker->peak));
  mp_tally_remove_block(tally, 0, 0, self->tick); // Notes the stack's own peak so far.
  tally->live_blocks += blocks;
  tally->live_bytes += blocks * (int64_t)block->size;
  tally->own_peak.went_negative |= tally->live_bytes < 0;
}

// Records a block as a sample.
static void keep(struct switching *job, uintptr_t address, const struct mp_live_block *block) {
  const struct mp_range range = {address, block->size};
  if (!mp_wide_table_insert(&((struct mp_table_cache *)job->self->store)->arena, address, block)) {
    mp_recorder_note_loss(block->size, block->weights.totals);
    return;
  }
  count_live(job, block, 1);
  if (MP_LOAD(mp_scopes_are_used))
    mp_scopes_reweigh(job->self, block->key, mp_block_mark(address, block), block->size,
                      block->weights);
  if (mp_block_has_extent(range))
    mp_block_extent_add(job->self, range, (uint32_t)block->weights.heap_size);
}

// Takes a block that will be no sample out of its scopes.
static void drop(struct switching *job, uintptr_t address, const struct mp_live_block *block) {
  if (MP_LOAD(mp_scopes_are_used))
    mp_scopes_remove(job->self, block->key, mp_block_mark(address, block), block->size,
                     MP_UNWEIGHTED);
}

// Keeps the group's chosen block, with a weight that is rounded at random so that its mean is
// exact.
static void close_group(struct switching *job, struct group *group) {
  if (!group->bytes)
    return;
  const uint64_t weight = (group->bytes + draw(job, group->size)) / group->size;
  keep(job, group->address,
       &(struct mp_live_block){.key = group->key,
                               .size = group->size,
                               .time = group->time,
                               .cpu = group->cpu,
                               .weights = {weight, weight}});
  group->bytes = 0;
}

// Weighted reservoir sampling: each block of a group is the chosen one in proportion to its size.
static void add_to_group(struct switching *job, struct group *group, uintptr_t address,
                         const struct mp_live_block *block) {
  const bool has_chosen = group->bytes;
  group->bytes += block->size;
  if (draw(job, group->bytes) < block->size) {
    if (has_chosen)
      drop(job, group->address, &(struct mp_live_block){.key = group->key, .size = group->size});
    *group =
        (struct group){block->key, group->bytes, address, block->size, block->time, block->cpu};
  } else {
    drop(job, address, block);
  }
  if (group->bytes >= job->interval / GROUPS_PER_INTERVAL)
    close_group(job, group);
}

// Samples a block as if it had just been allocated.
static void sample_alone(struct switching *job, uintptr_t address, struct mp_live_block block) {
  block.weights = mp_sampler_passes_over(&job->sampler, block.size)
                      ? (struct mp_weights){0, 0}
                      : mp_sampler_weigh(&job->sampler, block.size, job->interval, UINT64_MAX);
  if (!(block.weights.totals | block.weights.heap_size)) {
    drop(job, address, &block);
    return;
  }
  // As in mp_recorder_describe(). Without its key, a block's free would not lower its scopes.
  if (!block.weights.totals && block.key > job->self->first_key &&
      !mp_scopes_has_key(job->self, block.key))
    block.key = job->self->first_key;
  keep(job, address, &block);
}

// Takes a block of the address table off the live figures, and gives it its chance to stay.
static void visit(void *context, uintptr_t address, const struct mp_live_block *block) {
  struct switching *job = context;
  struct group *group =
      job->groups ? &job->groups[block->key * MP_HASH_MULTIPLIER >> (64 - GROUP_BITS)] : NULL;
  count_live(job, block, -1);
  if (mp_block_has_extent((struct mp_range){address, block->size}))
    mp_block_extent_remove(job->self, (struct mp_range){address, block->size});
  if (block->size >= mp_min(job->interval / GROUPS_PER_INTERVAL, MP_LARGE_BLOCK))
    keep(job, address, block);
  else if (group && (!group->key || group->key == block->key))
    add_to_group(job, group, address, block);
  else
    sample_alone(job, address, *block);
}

// A sampled run has no leak scan, and cannot tell a missed call from a block that was not sampled.
static void enter_sampling_mode(void) {
  mp_clears_stale = false;
  mp_largest_cleared = 0;
  mp_mismatches_expect_unknown_blocks();
  MP_RELEASE(mp_preload_mode, MP_PRELOAD_SAMPLING);
}

// The mode changes last. Until then every free enters the recorder, and so waits for the switch.
void mp_sampling_switch(struct mp_thread *self) {
  const size_t groups_size = sizeof(struct group) << GROUP_BITS;
  struct switching job = {.self = self,
                          .groups = mp_map(groups_size, "memprof groups", 0),
                          .interval = (uint64_t)mp_options.sample_interval,
                          .random = mp_clock_date()};
  mp_sampler_seed(&job.sampler, job.random, job.interval);
  mp_recorder_settings.on_fall = NULL; // An inspection needs every block.
  mp_peak_recount(self, 0, 0, 0);
  mp_table_drain(visit, &job);
  for (size_t index = 0; job.groups && index < 1 << GROUP_BITS; index++)
    close_group(&job, &job.groups[index]);
  mp_unmap(job.groups, groups_size);
  MP_STORE(self->totals->net, self->totals->net + job.heap_change);
  mp_peak_reserve(self, 0);
  for (struct mp_thread *state = mp_threads_newest(); state; state = state->older)
    ((struct mp_table_cache *)state->store)->records = (struct mp_record_cache){0};
  mp_shared_records_discard();
  enter_sampling_mode();
}

// Without a new seed, parent and child would sample the same blocks.
void mp_sampling_after_fork(void) {
  if (!mp_options.sample_interval)
    return;
  enter_sampling_mode();
  mp_thread_sampler = (struct mp_sampler){0};
}
