#include "interpose/preload/tracking.h"

#include "base/bytes.h"
#include "interpose/preload/isolation.h"
#include "interpose/preload/mismatches.h"
#include "interpose/preload/rounding.h"
#include "recorder/large_blocks.h"
#include "recorder/stale_pointers.h"
#include "runtime/leak_scan.h"
#include "runtime/missed_calls.h"
#include "runtime/options.h"
#include "runtime/rss_polls.h"

// The runtime notices time only inside the recorder, which sampling mostly skips. So for timed
// dumps, the fast path is left at each allocation while allocations are far apart, and otherwise at
// least once in this many bytes.
#define LONGEST_STRIDE (4 * MP_KIB)

struct mp_next_allocator mp_next_allocator;
enum mp_preload_mode mp_preload_mode;
MP_THREAD_VARIABLE struct mp_sampler mp_thread_sampler_storage;
MP_THREAD_VARIABLE bool mp_is_in_allocator_storage;
bool mp_sees_every_release;

static MP_THREAD_VARIABLE struct {
  uint64_t stride, tick_stamp;
} timing;

static uint64_t stride_for_timed_dumps(void) {
  uint64_t *stride = &MP_THIS_THREAD(timing).stride,
           *tick_stamp = &MP_THIS_THREAD(timing).tick_stamp;
  const bool has_ticked = *tick_stamp != mp_clock_tick_stamp() || !*tick_stamp;
  *tick_stamp = mp_clock_tick_stamp();
  if (has_ticked)
    mp_thread_leave(mp_thread_enter(MP_TO_ALLOCATE));
  return *stride =
             has_ticked && *tick_stamp ? 1 : mp_min(*stride + *stride / 8 + 1, LONGEST_STRIDE);
}

MP_NOINLINE static struct mp_weights weigh_by_sampler(size_t size) {
  struct mp_sampler *sampler = &mp_thread_sampler;
  if (mp_preload_mode == MP_PRELOAD_DORMANT) {
    sampler->distance = UINT64_MAX;
    return (struct mp_weights){0, 0};
  }
  if (mp_sampler_passes_over(sampler, size))
    return (struct mp_weights){0, 0};
  uint64_t interval = (uint64_t)mp_options.sample_interval;
  if (MP_UNLIKELY(!sampler->random))
    mp_sampler_seed(sampler, mp_hash_word(mp_clock_date(), (uintptr_t)sampler), interval);
  struct mp_weights weights =
      mp_sampler_weigh(sampler, size, interval,
                       mp_options.dump_interval ? stride_for_timed_dumps() : MP_LARGE_BLOCK);
  // An RSS sample needs every large block, so those are always recorded.
  weights.heap_size = size < MP_LARGE_BLOCK ? weights.heap_size : 1;
  return weights;
}

// Returns false if the block is not to be recorded.
MP_INLINE bool weigh(size_t size, struct mp_weights *weights) {
  *weights =
      MP_LIKELY(mp_preload_mode == MP_PRELOAD_EVERY_BLOCK) ? MP_UNWEIGHTED : weigh_by_sampler(size);
  return weights->totals | weights->heap_size;
}

MP_INLINE struct mp_table_cache *cache_of(struct mp_thread *self) {
  return (struct mp_table_cache *)self->store;
}

MP_INLINE void remove_block(struct mp_thread *self, uintptr_t address,
                            const struct mp_live_block *live, bool sampling) {
  if (sampling && !mp_sampler_took_last(&mp_thread_sampler))
    self->last_block = 0;
  self->totals->rounding -= (int64_t)(mp_rounding_of(live->size) * live->weights.heap_size);
  mp_recorder_remove(self, address, live, MP_COUNTS_NOTHING);
}

// Sampled blocks are too few for the address table, which would cost a page for each.

MP_INLINE bool take(struct mp_thread *self, uintptr_t address, struct mp_live_block *live,
                    bool sampling) {
  return sampling ? mp_wide_table_take(address, live)
                  : mp_table_take(cache_of(self), address, live);
}

// The allocator may unmap a large block at once, so the RSS is polled first.
MP_INLINE bool forget(struct mp_thread *self, uintptr_t address, bool sampling) {
  struct mp_live_block live;
  if (MP_UNLIKELY(!take(self, address, &live, sampling)))
    return false;
  if (sampling && mp_watches_are_on && live.weights.totals)
    mp_watch_remove(self, address);
  if (mp_block_has_extent((struct mp_range){address, live.size})) {
    if (live.size >= MP_LARGE_BLOCK)
      mp_poll_rss_before_release(live.size);
    mp_block_extent_remove(self, (struct mp_range){address, live.size});
  }
  remove_block(self, address, &live, sampling);
  return true;
}

// The allocator has reused the address, so the program freed it through a function that we do not
// see.
MP_COLD static void forget_stale(struct mp_thread *self, uintptr_t address) {
  const uintptr_t last_block = self->last_block;
  if (forget(self, address, mp_preload_mode == MP_PRELOAD_SAMPLING))
    mp_note_reused_address(address, last_block);
}

MP_COLD static bool insert_slowly(struct mp_thread *self, uintptr_t address,
                                  struct mp_live_block live) {
  // The runtime may have switched to sampling since the caller looked, inside the allocator.
  if (mp_preload_mode == MP_PRELOAD_SAMPLING)
    return mp_wide_table_insert(&cache_of(self)->arena, address, &live);
  enum mp_insertion outcome = MP_SLOT_UNAVAILABLE;
  for (uintptr_t stale;
       outcome == MP_SLOT_UNAVAILABLE && (stale = mp_table_prepare_insert(address, live.size)) != 1;
       outcome = mp_table_insert(cache_of(self), address, &live))
    if (stale)
      forget_stale(self, stale);
  return outcome == MP_INSERTED;
}

MP_INLINE bool enter_in_store(struct mp_thread *self, uintptr_t address,
                              const struct mp_live_block *live, bool sampling) {
  struct mp_table_cache *cache = cache_of(self);
  if (sampling) {
    forget_stale(self, address);
    return mp_wide_table_insert(&cache->arena, address, live);
  }
  const enum mp_insertion outcome = mp_table_insert(cache, address, live);
  return MP_UNLIKELY(outcome == MP_SLOT_UNAVAILABLE) ? insert_slowly(self, address, *live)
                                                     : outcome == MP_INSERTED;
}

MP_INLINE bool insert(struct mp_thread *self, uintptr_t address, const struct mp_live_block *live,
                      bool sampling) {
  const bool is_in = enter_in_store(self, address, live, sampling);
  if (mp_block_has_extent((struct mp_range){address, live->size}) && is_in)
    mp_block_extent_add(self, (struct mp_range){address, live->size}, live->weights.heap_size);
  return is_in;
}

// Records a block, and clears what follows its first `filled` bytes. `watch` may be NULL.
MP_INLINE void record(struct mp_thread *self, char *block, size_t size, size_t old_size,
                      size_t filled, struct mp_weights weights, struct mp_caller caller,
                      bool sampling, const struct mp_watch_request *watch) {
  const uintptr_t address = mp_address_of(block);
  const bool is_done = filled >= size || size - filled <= mp_largest_cleared;
  if (is_done && size > filled)
    mp_zero(block + filled, size - filled);
  struct mp_live_block live =
      mp_recorder_describe(self, caller, mp_max(size, 1), weights, MEMPROF_MAKER_UNKNOWN);
  if (MP_UNLIKELY(!insert(self, address, &live, sampling))) {
    mp_recorder_note_loss(live.size, weights.totals);
    return;
  }
  self->totals->rounding += (int64_t)(mp_rounding_of(live.size) * weights.heap_size);
  mp_recorder_add(self, address, &live, old_size);
  if (watch && watch->weight)
    mp_watch_add(self, address, &live, watch);
  if (MP_UNLIKELY(!is_done) && mp_clears_stale)
    mp_clear_stale(self, live.key, block + filled, size - filled);
}

// Decides whether to watch a sampled block, and returns the block, which it isolates if that is
// small. A small one that cannot be isolated is not watched.
MP_UNRECORDED MP_NOINLINE static void *prepare_watch(void *block, size_t size, size_t filled,
                                                     bool is_movable, uint64_t weight,
                                                     struct mp_watch_request *watch) {
  weight =
      mp_watch_weight(size, weight, (uint64_t)mp_options.sample_interval, mp_thread_sampler.random);
  if (weight && size < MP_LARGE_BLOCK && is_movable)
    block = mp_isolate(block, size, filled, watch);
  watch->weight = size >= MP_LARGE_BLOCK || watch->is_isolated ? weight : 0;
  return block;
}

MP_NOINLINE static void *track_in_general(void *block, size_t size, size_t filled, bool is_movable,
                                          struct mp_caller caller) {
  struct mp_weights weights;
  if (!block || mp_is_in_allocator || !weigh(size, &weights))
    return block;
  struct mp_watch_request watch = {0};
  if (mp_watches_are_on && weights.totals)
    block = prepare_watch(block, size, filled, is_movable, weights.totals, &watch);
  struct mp_thread *self = mp_thread_enter(MP_TO_ALLOCATE);
  if (self)
    record(self, block, size, 0, filled, weights, caller, mp_preload_mode == MP_PRELOAD_SAMPLING,
           &watch);
  else
    mp_recorder_note_loss(size, weights.totals);
  mp_thread_leave(self);
  return block;
}

MP_INLINE void *track_quickly(void *block, size_t size, size_t filled, struct mp_caller caller) {
  struct mp_thread *self =
      MP_LIKELY(block && !mp_is_in_allocator) ? mp_thread_enter_quickly() : NULL;
  if (MP_UNLIKELY(!self))
    return track_in_general(block, size, filled, false, caller);
  record(self, block, size, 0, filled, MP_UNWEIGHTED, caller, false, NULL);
  mp_thread_leave_quickly(self);
  return block;
}

MP_NOINLINE void *mp_track_unsampled(void *block, size_t size, size_t filled,
                                     struct mp_caller caller) {
  return track_quickly(block, size, filled, caller);
}

void *mp_track_movable(void *block, size_t size, size_t filled, bool is_movable,
                       struct mp_caller caller) {
  return mp_preload_mode == MP_PRELOAD_EVERY_BLOCK
             ? mp_track_unsampled(block, size, filled, caller)
             : track_in_general(block, size, filled, is_movable, caller);
}

void *mp_track(void *block, size_t size, size_t filled, struct mp_caller caller) {
  return mp_track_movable(block, size, filled, false, caller);
}

MP_UNRECORDED MP_NOINLINE static void *malloc_in_general(size_t size, struct mp_caller caller) {
  mp_require_start();
  void *block = mp_next_allocator.malloc(size);
  if (block && MP_LOAD(mp_rounding_checks_left) > 0)
    mp_rounding_check(block, size);
  return mp_track_movable(block, size, 0, true, caller);
}

MP_UNRECORDED void *mp_tracked_malloc(size_t size) {
  struct mp_caller caller = MP_CALLER();
  if (MP_UNLIKELY(MP_LOAD(mp_malloc_is_foreign)))
    mp_note_malloc_reached();
  if (MP_UNLIKELY(mp_preload_mode != MP_PRELOAD_EVERY_BLOCK ||
                  MP_LOAD(mp_rounding_checks_left) > 0))
    return malloc_in_general(size, caller);
  void *block = mp_next_allocator.malloc(size);
  // Most blocks are small, and for those the compiler can leave out many tests.
  return MP_LIKELY(size - 1 < MP_LARGE_CELL_SIZE - 1) ? track_quickly(block, size, 0, caller)
                                                      : mp_track_unsampled(block, size, 0, caller);
}

MP_NOINLINE bool mp_forget_if_recorded(void *block) {
  mp_require_start();
  if (!mp_may_be_tracked(block))
    return false;
  struct mp_thread *self = mp_thread_enter(MP_TO_RELEASE);
  const bool was_recorded =
      self && forget(self, mp_address_of(block), mp_preload_mode == MP_PRELOAD_SAMPLING);
  mp_thread_leave(self);
  return was_recorded;
}

MP_NOINLINE void mp_forget(void *block) {
  if (!mp_forget_if_recorded(block))
    mp_note_unknown_block();
}

MP_INLINE bool forget_quickly(void *block) {
  struct mp_thread *self =
      MP_LIKELY(mp_preload_mode == MP_PRELOAD_EVERY_BLOCK) ? mp_thread_enter_quickly() : NULL;
  if (MP_UNLIKELY(!self))
    return mp_forget_if_recorded(block);
  const bool was_recorded = forget(self, mp_address_of(block), false);
  mp_thread_leave_quickly(self);
  return was_recorded;
}

bool mp_forget_quickly(void *block) { return forget_quickly(block); }

MP_UNRECORDED void mp_tracked_free(void *block) {
  if (!block)
    return;
  __builtin_prefetch((const uintptr_t *)block - 1, 1); // The allocator is about to want this.
  if (MP_UNLIKELY(!forget_quickly(block)))
    mp_note_unknown_block();
  mp_next_allocator.free(block);
}

bool mp_take_for_resizing(void *block, size_t size, struct mp_live_block *old) {
  struct mp_thread *self = block && mp_may_be_tracked(block) && !mp_is_in_allocator
                               ? mp_thread_enter(MP_TO_ALLOCATE)
                               : NULL;
  if (!self)
    return false;
  const bool is_nested = mp_thread_transit.start;
  mp_note_transit(MP_UNKNOWN_TRANSIT);
  bool taken = take(self, mp_address_of(block), old, mp_preload_mode == MP_PRELOAD_SAMPLING);
  mp_note_transit(taken ? (struct mp_range){mp_address_of(block), old->size} : MP_NO_TRANSIT);
  if (taken && mp_watches_are_on && old->weights.totals)
    mp_watch_remove(self, mp_address_of(block));
  if (!taken && !is_nested)
    mp_note_unknown_block();
  if (taken && old->size >= MP_LARGE_BLOCK && size < old->size && !is_nested)
    mp_peak_before_shrinking(self,
                             (struct mp_freed_block){mp_address_of(block), old->size, old->key});
  if (taken && old->size >= MP_LARGE_BLOCK)
    mp_poll_rss_before_release(mp_excess(old->size, size));
  if (taken && mp_block_has_extent((struct mp_range){mp_address_of(block), old->size}))
    mp_block_extent_remove(self, (struct mp_range){mp_address_of(block), old->size});
  mp_thread_leave(self);
  if (taken)
    mp_note_transit(MP_UNKNOWN_TRANSIT);
  return taken;
}

size_t mp_kept_by_resizing(void *block, const struct mp_live_block *old, size_t size) {
  if (!block)
    return 0;
  return old && mp_clears_stale && size > old->size ? mp_writable_size_of(block, old->size)
                                                    : SIZE_MAX;
}

void *mp_track_resizing(void *block, const struct mp_live_block *old, bool is_gone, void *moved,
                        size_t size, size_t filled, bool is_movable, struct mp_caller caller) {
  if (old)
    mp_note_transit(
        is_gone ? (struct mp_range){mp_address_of(moved), moved ? mp_min(size, old->size) : 0}
                : (struct mp_range){mp_address_of(block), old->size});
  struct mp_thread *self = old ? mp_thread_enter(MP_TO_ALLOCATE) : NULL;
  if (!self) {
    moved = mp_track_movable(moved, size, filled, is_movable, caller);
    if (!mp_is_in_allocator && mp_thread_transit.start)
      mp_note_transit(MP_NO_TRANSIT);
    return moved;
  }
  const bool sampling = mp_preload_mode == MP_PRELOAD_SAMPLING;
  if (is_gone)
    remove_block(self, mp_address_of(block), old, sampling);
  else
    insert(self, mp_address_of(block), old, sampling);
  struct mp_weights weights;
  if (moved && !mp_watches_are_on && weigh(size, &weights))
    record(self, moved, size, sampling ? 0 : old->size, filled, weights, caller, sampling, NULL);
  mp_note_transit(MP_NO_TRANSIT);
  mp_thread_leave(self);
  // Isolating calls the allocator, and so must be done outside the recorder.
  return mp_watches_are_on ? mp_track_movable(moved, size, filled, is_movable, caller) : moved;
}

MP_UNRECORDED void *mp_tracked_realloc(void *block, size_t size) {
  struct mp_caller caller = MP_CALLER();
  struct mp_live_block old;
  mp_require_start();
  bool was_tracked = mp_take_for_resizing(block, size, &old);
  const size_t kept = mp_kept_by_resizing(block, was_tracked ? &old : NULL, size);
  void *moved = mp_next_allocator.realloc(block, size);
  return mp_track_resizing(block, was_tracked ? &old : NULL, moved || !size, moved, size, kept,
                           true, caller);
}
