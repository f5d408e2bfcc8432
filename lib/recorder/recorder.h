// The recorder adds each allocation and free to the ledger. Between mp_thread_enter() and
// mp_thread_leave() (see thread.h), a runtime does this:
//
// - To allocate: call mp_recorder_describe(), put the record in the block store, and call
//   mp_recorder_add().
// - To free: take the record out of the block store, and call mp_recorder_remove().
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            block store: finds a live block's record by its address (blocks/store.h).
//            stack entry: the ledger's record for one call stack (recorder/stack_entries.h).
//            tally: one thread's counters for one call stack (ledger/tally.h).
// Invariant: in the common case, neither operation writes a shared word, takes a lock or calls the
//            kernel. A block inside a scope is the exception; see scope_blocks.h.
#pragma once

#include "protocol/scan_stop.h"
#include "recorder/live_block_scan.h"
#include "recorder/peak_tracker.h"
#include "recorder/scope_blocks.h"
#include "recorder/size_histograms.h"

// Holds MP_LEAK_IGNORED between the thread's calls to __lsan_disable() and __lsan_enable(), and
// otherwise 0.
MP_SHARED MP_THREAD_VARIABLE uint32_t mp_thread_leak_flag_storage;
#define mp_thread_leak_flag MP_THIS_THREAD(mp_thread_leak_flag_storage)

// A block is in transit while realloc has taken it out of the store. The leak scan must still
// follow its pointers, so this variable has the range of its contents, or MP_UNKNOWN_TRANSIT.
MP_SHARED MP_THREAD_VARIABLE struct mp_range mp_thread_transit_storage;
#define mp_thread_transit MP_THIS_THREAD(mp_thread_transit_storage)
#define MP_UNKNOWN_TRANSIT ((struct mp_range){MP_UNKNOWN_TRANSIT_START, 0})
#define MP_NO_TRANSIT ((struct mp_range){0, 0})

// The leak scan may stop the thread at any instruction, so the range reads as unknown while it
// changes.
MP_INLINE void mp_note_transit(struct mp_range contents) {
  MP_SIGNAL_FENCE();
  MP_STORE(mp_thread_transit.start, MP_UNKNOWN_TRANSIT.start);
  MP_RELEASE(mp_thread_transit.size, contents.size);
  MP_RELEASE(mp_thread_transit.start, contents.start);
  MP_SIGNAL_FENCE();
}

// Counts a block that could not be recorded for lack of memory.
void mp_recorder_note_loss(uint64_t size, uint64_t weight);

// The slow path of mp_recorder_describe(): walks the stack, and returns the key of its entry.
uint64_t mp_recorder_walk_to_entry(struct mp_thread *self, struct mp_caller caller,
                                   const struct mp_dead_end *dead_end, enum memprof_maker maker);

// Returns the key of the caller's stack entry, whatever scopes are open. A block that is not
// counted in a stack's totals needs none.
MP_INLINE uint64_t mp_recorder_key_for(struct mp_thread *self, struct mp_caller caller,
                                       bool is_counted, enum memprof_maker maker) {
  struct mp_dead_end dead_end;
  uint64_t key = self->first_key; // Names no entry, but differs from the keys of inherited blocks.
  if (is_counted && MP_UNLIKELY(!(key = (uintptr_t)mp_remembered_search(
                                      &self->remembered, &self->walker, caller, &dead_end))))
    key = mp_recorder_walk_to_entry(self, caller, &dead_end, maker);
  return key;
}

// Makes the record for a new block with this key.
MP_INLINE struct mp_live_block mp_recorder_describe_as(const struct mp_thread *self, uint64_t key,
                                                       size_t size, struct mp_weights weights) {
  return (struct mp_live_block){
      key,       size, self->clock.now, mp_current_cpu() | mp_thread_leak_flag, weights, 0, NULL,
      {0, 0, 0}, false};
}

// Makes the record for a new block of malloc's heap, which includes finding its stack entry.
MP_INLINE struct mp_live_block mp_recorder_describe(struct mp_thread *self, struct mp_caller caller,
                                                    size_t size, struct mp_weights weights,
                                                    enum memprof_maker maker) {
  const uint64_t key = MP_UNLIKELY(MP_LOAD(mp_scopes_are_used))
                           ? mp_scopes_key_for(self, caller, weights.totals, maker)
                           : mp_recorder_key_for(self, caller, weights.totals, maker);
  return mp_recorder_describe_as(self, key, size, weights);
}

// Identifies a block, for recognising temporary ones. The address alone would not do, since another
// thread may free the block and get the address again.
MP_INLINE uintptr_t mp_block_mark(uintptr_t address, const struct mp_live_block *block) {
  return address ^ block->key << 40;
}

// `old_size` is that of the block which realloc replaced, or 0.
MP_INLINE void mp_recorder_add(struct mp_thread *self, uintptr_t address,
                               const struct mp_live_block *block, size_t old_size) {
  const uint64_t weight = block->weights.totals;
  struct mp_tally *tally = mp_tally_for(&self->shards, &self->maker, block->key);
  if (MP_LIKELY(tally)) {
    mp_tally_settle(tally, MP_LOAD(self->peak_tracker->peak));
    mp_count_size(&self->maker, tally, block->size, weight);
    mp_tally_add_block(tally, block->size, weight);
    mp_tally_note_tick(tally, self->maker.totals, ++self->tick);
    if (old_size && old_size < block->size) {
      tally->regrown_blocks += (int64_t)weight;
      tally->regrown_bytes += (int64_t)(old_size * weight);
    }
  } else if (block->key == MP_PAUSED_KEY) {
    self->last_block = 0;
    mp_scopes_count_paused(self, (int64_t)(block->size * block->weights.heap_size));
    return;
  } else if (weight) {
    mp_recorder_note_loss(block->size, weight);
  }
  self->last_block = mp_block_mark(address, block);
  struct mp_thread_totals *totals = self->totals;
  MP_STORE(totals->allocated_at, block->time);
  totals->thread.allocations += weight;
  totals->thread.bytes += block->size * weight;
  mp_peak_note_allocation(self, block->size * block->weights.heap_size, block->key);
  if (MP_UNLIKELY(MP_LOAD(mp_scopes_are_used)))
    mp_scopes_add(self, block->key, self->last_block, block->size, block->weights);
}

// The block's lifetime, CPUs and accesses if it is freed at time `now` on this CPU.
MP_INLINE struct mp_block_life mp_life_until(const struct mp_live_block *block, uint64_t now,
                                             uint32_t cpu) {
  // The allocating thread's clock may have been read more recently than this one's.
  return (struct mp_block_life){block->size,
                                block->accesses,
                                block->time,
                                mp_max(now, block->time),
                                (uint16_t)(block->cpu % MP_LEAK_IGNORED),
                                (uint16_t)cpu};
}

// Handles a freed block that has no tally. Returns false if it is from before a fork, or a pause.
bool mp_recorder_miss_tally(struct mp_thread *self, uint64_t key, uint64_t bytes);

// Records a free: takes the block off the live figures, and adds its lifetime and accesses.
MP_INLINE void mp_recorder_remove(struct mp_thread *self, uintptr_t address,
                                  const struct mp_live_block *block, enum mp_counting counting) {
  const uint64_t weight = block->weights.totals;
  struct mp_tally *tally = mp_tally_for(&self->shards, &self->maker, block->key);
  if (MP_UNLIKELY(!tally) && block->key != self->first_key &&
      !mp_recorder_miss_tally(self, block->key, block->size * block->weights.heap_size))
    return;
  mp_peak_note_free(self, address, block->size * block->weights.heap_size, block->key);
  if (MP_UNLIKELY(!tally))
    return;
  mp_tally_settle(tally, MP_LOAD(self->peak_tracker->peak));
  mp_tally_remove_block(tally, block->size, weight, self->tick);
  tally->temporary_blocks +=
      (int64_t)((mp_block_mark(address, block) == self->last_block) * weight);
  struct mp_block_life life = mp_life_until(block, self->clock.now, mp_current_cpu());
  mp_tally_add_life(tally, &life, weight, counting);
  if (counting == MP_COUNTS_SPLIT)
    mp_tally_add_split(tally, block->split.reads, block->split.writes, block->split.touched_bytes);
  if (counting && MP_UNLIKELY(block->buckets)) {
    const struct mp_live_block copy = *block; // So that the caller's can stay in registers.
    tally->saturated_blocks += block->is_saturated;
    mp_histogram_add(self->maker.ledger, &self->maker.buffer, &copy);
  }
  if (MP_UNLIKELY(MP_LOAD(mp_scopes_are_used)))
    mp_scopes_remove(self, block->key, mp_block_mark(address, block), block->size, block->weights);
}
