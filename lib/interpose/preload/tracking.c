#include "interpose/preload/tracking.h"

#include "runtime/options.h"
#include "runtime/start.h"

// The weight of a new block, or 0 if it is not to be recorded.
MP_INLINE uint64_t weigh(size_t size) {
  struct mp_sampler *sampler = &mp_thread_sampler;
  if (MP_LIKELY(mp_preload_mode == MP_PRELOAD_EVERY_BLOCK))
    return 1;
  if (mp_preload_mode == MP_PRELOAD_DORMANT) {
    sampler->distance = UINT64_MAX;
    return 0;
  }
  uint64_t interval = (uint64_t)mp_options.sample_interval;
  if (MP_UNLIKELY(!sampler->random))
    mp_sampler_seed(sampler, __builtin_ia32_rdtsc() ^ (uintptr_t)sampler, interval);
  return mp_sampler_weigh(sampler, size, interval);
}

// Sampled blocks are too few to be worth an index, which costs a page for each lone block.

MP_INLINE bool take(struct mp_thread *self, uintptr_t address, struct mp_live_block *live,
                    bool sampling) {
  if (sampling)
    return mp_wide_table_take(address, live);
  uint32_t *slot = mp_table_slot(address);
  return MP_LIKELY(slot) && mp_table_take(mp_table_cache_in(&self->store), slot, address, live);
}

MP_INLINE void forget(struct mp_thread *self, uintptr_t address, bool sampling) {
  struct mp_live_block live;
  if (MP_LIKELY(take(self, address, &live, sampling)))
    mp_recorder_remove(self, address, &live);
}

// The address is new again, so the program freed it through a function that we do not see.
MP_COLD static void forget_stale(struct mp_thread *self, uintptr_t address) {
  forget(self, address, mp_preload_mode == MP_PRELOAD_SAMPLING);
}

MP_INLINE bool insert(struct mp_thread *self, uintptr_t address, const struct mp_live_block *live,
                      bool sampling) {
  struct mp_table_cache *cache = mp_table_cache_in(&self->store);
  if (sampling) {
    forget_stale(self, address);
    return mp_wide_table_insert(&cache->arena, address, live);
  }
  uint32_t *slot = mp_table_slot(address);
  if (MP_UNLIKELY(!slot) && !(slot = mp_table_make_slot(address)))
    return false;
  if (MP_UNLIKELY(*slot))
    forget_stale(self, address);
  return mp_table_insert(cache, slot, address, live);
}

MP_INLINE void record(struct mp_thread *self, uintptr_t address, size_t size, size_t old_size,
                      uint64_t weight, struct mp_caller caller, bool sampling) {
  struct mp_live_block live = mp_recorder_describe(self, caller, mp_max(size, 1), weight);
  if (MP_LIKELY(insert(self, address, &live, sampling)))
    mp_recorder_add(self, address, &live, old_size);
  else
    mp_recorder_note_loss(live.size, weight);
}

void *mp_track(void *block, size_t size, struct mp_caller caller) {
  uint64_t weight = block ? weigh(size) : 0;
  if (!weight)
    return block;
  struct mp_thread *self = mp_thread_enter(MP_TO_ALLOCATE);
  if (self)
    record(self, (uintptr_t)block, size, 0, weight, caller, mp_preload_mode == MP_PRELOAD_SAMPLING);
  else
    mp_recorder_note_loss(size, weight);
  mp_thread_leave(self);
  return block;
}

MP_UNRECORDED MP_NOINLINE static void *malloc_in_general(size_t size, struct mp_caller caller) {
  mp_require_start();
  return mp_track(mp_next_allocator.malloc(size), size, caller);
}

MP_UNRECORDED void *mp_tracked_malloc(size_t size) {
  struct mp_caller caller = MP_CALLER();
  if (MP_UNLIKELY(MP_LOAD(mp_malloc_is_foreign)))
    MP_STORE(mp_malloc_is_foreign, false);
  if (MP_UNLIKELY(mp_preload_mode != MP_PRELOAD_EVERY_BLOCK))
    return malloc_in_general(size, caller);
  void *block = mp_next_allocator.malloc(size);
  struct mp_thread *self = MP_LIKELY(block) ? mp_thread_enter_quickly() : NULL;
  if (MP_UNLIKELY(!self))
    return mp_track(block, size, caller);
  record(self, (uintptr_t)block, size, 0, 1, caller, false);
  mp_thread_leave_quickly(self);
  return block;
}

MP_NOINLINE void mp_forget(void *block) {
  mp_require_start();
  if (!mp_may_be_tracked(block))
    return;
  struct mp_thread *self = mp_thread_enter(MP_TO_RELEASE);
  if (self)
    forget(self, (uintptr_t)block, mp_preload_mode == MP_PRELOAD_SAMPLING);
  mp_thread_leave(self);
}

MP_UNRECORDED void mp_tracked_free(void *block) {
  if (!block)
    return;
  __builtin_prefetch((const uintptr_t *)block - 1, 1); // The allocator is about to want this.
  struct mp_thread *self =
      MP_LIKELY(mp_preload_mode == MP_PRELOAD_EVERY_BLOCK) ? mp_thread_enter_quickly() : NULL;
  if (MP_LIKELY(self)) {
    forget(self, (uintptr_t)block, false);
    mp_thread_leave_quickly(self);
  } else {
    mp_forget(block);
  }
  mp_next_allocator.free(block);
}

bool mp_take_for_resizing(void *block, struct mp_live_block *old) {
  struct mp_thread *self =
      block && mp_may_be_tracked(block) ? mp_thread_enter(MP_TO_ALLOCATE) : NULL;
  bool taken = self && take(self, (uintptr_t)block, old, mp_preload_mode == MP_PRELOAD_SAMPLING);
  mp_thread_leave(self);
  return taken;
}

void mp_track_resizing(void *block, const struct mp_live_block *old, bool is_gone, void *moved,
                       size_t size, struct mp_caller caller) {
  struct mp_thread *self = old ? mp_thread_enter(MP_TO_ALLOCATE) : NULL;
  if (!self) {
    mp_track(moved, size, caller);
    return;
  }
  const bool sampling = mp_preload_mode == MP_PRELOAD_SAMPLING;
  if (is_gone)
    mp_recorder_remove(self, (uintptr_t)block, old);
  else
    insert(self, (uintptr_t)block, old, sampling);
  uint64_t weight = moved ? weigh(size) : 0;
  if (weight)
    record(self, (uintptr_t)moved, size, old->size, weight, caller, sampling);
  mp_thread_leave(self);
}

MP_UNRECORDED void *mp_tracked_realloc(void *block, size_t size) {
  struct mp_caller caller = MP_CALLER();
  struct mp_live_block old;
  mp_require_start();
  bool was_tracked = mp_take_for_resizing(block, &old);
  void *moved = mp_next_allocator.realloc(block, size);
  mp_track_resizing(block, was_tracked ? &old : NULL, moved || !size, moved, size, caller);
  return moved;
}
