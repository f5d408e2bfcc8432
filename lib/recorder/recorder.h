// The recorder's two operations, for a thread that has entered (see thread.h):
//
//   allocation   mp_recorder_describe(), publish the record, mp_recorder_add()
//   release      take the record out of the store, mp_recorder_remove()
//
// Invariant: in the common case neither writes a shared word, takes a lock or calls the kernel.
#pragma once

#include "recorder/level.h"

MP_SHARED struct mp_depot mp_depot;

// What could not be recorded for lack of memory. Updated atomically.
struct mp_losses {
  uint64_t blocks;
  uint64_t bytes;
};
MP_SHARED struct mp_losses mp_losses;

void mp_recorder_note_loss(uint64_t size, uint64_t weight);

// Forgets all that the parent recorded.
void mp_recorder_after_fork(void);

struct mp_site *mp_recorder_walk_to_site(struct mp_thread *self, struct mp_caller caller,
                                         const struct mp_dead_end *dead_end);

// This thread's site for the same stack, or NULL if blocks of `site` are not counted.
struct mp_site *mp_recorder_own_site(struct mp_thread *self, const struct mp_site *site);

MP_INLINE struct mp_live_block mp_recorder_describe(struct mp_thread *self, struct mp_caller caller,
                                                    size_t size, uint64_t weight) {
  struct mp_dead_end dead_end;
  struct mp_site *site =
      (struct mp_site *)mp_remembered_search(&self->remembered, &self->walker, caller, &dead_end);
  if (MP_UNLIKELY(!site))
    site = mp_recorder_walk_to_site(self, caller, &dead_end);
  return (struct mp_live_block){site, size, self->clock.now, mp_current_cpu(), weight, 0, NULL};
}

// `old_size` is that of the block which realloc replaced, or 0.
MP_INLINE void mp_recorder_add(struct mp_thread *self, uintptr_t address,
                               const struct mp_live_block *block, size_t old_size) {
  struct mp_site *site = block->site;
  if (MP_UNLIKELY(site == &mp_unrecorded_site)) {
    mp_recorder_note_loss(block->size, block->weight);
    return;
  }
  int64_t bytes = (int64_t)(block->size * block->weight);
  mp_level_settle(site);
  site->live_bytes += bytes;
  site->live_blocks += (int64_t)block->weight;
  if (old_size && old_size < block->size) {
    site->regrown_blocks += block->weight;
    site->regrown_bytes += old_size * block->weight;
  }
  self->last_block = address;
  self->last_allocation_time = block->time;
  if (MP_UNLIKELY((self->balance += bytes) >= MP_BALANCE_LIMIT))
    mp_level_publish(self);
}

MP_INLINE struct mp_block_life mp_life_until(const struct mp_live_block *block, uint64_t now,
                                             uint32_t cpu) {
  // The allocating thread's clock may have been read more recently than this one's.
  return (struct mp_block_life){block->size, block->accesses, block->time, mp_max(now, block->time),
                                block->cpu,  (uint16_t)cpu};
}

MP_INLINE void mp_recorder_remove(struct mp_thread *self, uintptr_t address,
                                  const struct mp_live_block *block) {
  struct mp_site *site = block->site;
  if (MP_LIKELY(site->owner == self->identity))
    site->temporary_blocks += (address == self->last_block) * block->weight;
  else if (!(site = mp_recorder_own_site(self, site)))
    return;
  if (MP_UNLIKELY(block->buckets))
    mp_histogram_add(&site->histogram, &self->arena, block);

  int64_t bytes = (int64_t)(block->size * block->weight);
  mp_level_check_peak(self);
  mp_level_settle(site);
  site->live_bytes -= bytes;
  site->live_blocks -= (int64_t)block->weight;
  struct mp_block_life life = mp_life_until(block, self->clock.now, mp_current_cpu());
  mp_mib_add(&site->freed, &life, block->weight);
  if (MP_UNLIKELY((self->balance -= bytes) <= -MP_BALANCE_LIMIT))
    mp_level_publish(self);
}
