#include "interpose/linked/allocator.h"

#include "interpose/for_new.h"
#include "interpose/linked/counting.h"
#include "interpose/linked/entry.h"
#include "interpose/linked/foreign.h"
#include "loader/next_symbol.h"
#include "runtime/errors.h"
#include "runtime/options.h"
#include "runtime/rss_polls.h"

#include <errno.h>
#include <stdlib.h>

static struct mp_heap_cache *cache_of(struct mp_thread *self) {
  return self ? mp_heap_cache_of(self) : NULL;
}

static enum mp_counting counting(void) {
  return mp_split_shadow.counters ? MP_COUNTS_SPLIT : MP_COUNTS_ACCESSES;
}

static bool is_allowed(size_t size, size_t alignment) {
  if (MP_UNLIKELY(!MP_LOAD(mp_allocation_limit)))
    mp_check_rss_limits();
  return size <= MP_LOAD(mp_allocation_limit) && alignment <= mp_heap_layout.blocks.size;
}

MP_COLD static void *fail(size_t size, struct mp_caller caller) {
  errno = ENOMEM;
  if (mp_options.allocator_may_return_null)
    return NULL;
  if (size > mp_largest_allocation())
    mp_die_of_failure(caller, "allocation-size-too-big",
                      "requested allocation size 0x%zx exceeds maximum supported size of 0x%zx",
                      size, mp_largest_allocation());
  if (!MP_LOAD(mp_allocation_limit))
    mp_die_of_failure(caller, "rss-limit-exceeded",
                      "the resident size is over soft_rss_limit_mb=%ld",
                      mp_options.soft_rss_limit_mb);
  mp_die_of_failure(caller, "out-of-memory", "no memory is left for 0x%zx bytes", size);
}

// Without a thread state, the program still gets its block.
static void record_new(struct mp_thread *self, struct mp_heap_block block, size_t size,
                       size_t old_size, unsigned flags, struct mp_caller caller) {
  if (MP_LIKELY(self)) {
    mp_record_new_block(self, block, size, old_size, flags, caller);
    return;
  }
  mp_record_publish(block.record, &(struct mp_live_block){.key = MP_NO_STACK_ENTRY, .size = size});
  mp_recorder_note_loss(size, 1);
}

static void unpublish(struct mp_thread *self, struct mp_heap_block block, size_t size) {
  mp_heap_unpublish(block);
  if (self && mp_block_has_extent((struct mp_range){block.address, size}))
    mp_block_extent_remove(self, (struct mp_range){block.address, size});
}

static void record_end(struct mp_thread *self, struct mp_heap_block block,
                       struct mp_live_block *live) {
  unpublish(self, block, live->size);
  if (MP_UNLIKELY(mp_shadow.histograms)) {
    live->buckets = mp_shadow_bucket(block.address);
    live->accesses = mp_shadow_total(block.address, live->size, false);
    live->is_saturated = mp_shadow_is_saturated(live->buckets, live->size, live->accesses);
  } else {
    live->accesses = mp_shadow_take(block.address, live->size);
  }
  if (counting() == MP_COUNTS_SPLIT)
    live->split = mp_split_total(block.address, live->size, true);
  if (MP_LIKELY(self))
    mp_recorder_remove(self, block.address, live, counting());
  else if (live->key != MP_NO_STACK_ENTRY)
    mp_recorder_note_loss(live->size, 1);
  if (live->buckets && live->accesses)
    mp_shadow_total(block.address, live->size, true);
}

MP_UNRECORDED void *mp_allocate_in_general(size_t size, size_t alignment, unsigned flags,
                                           struct mp_caller caller) {
  if (MP_UNLIKELY(!mp_runtime_started))
    mp_linked_start();
  size = mp_max(size, 1);
  if (!is_allowed(size, alignment))
    return fail(size, caller);
  struct mp_thread *self = mp_thread_enter(MP_TO_ALLOCATE);
  struct mp_heap_block block = mp_heap_allocate(cache_of(self), size, alignment);
  if (block.address)
    record_new(self, block, size, 0, flags, caller);
  mp_thread_leave(self);
  if (!block.address)
    return fail(size, caller);

  if ((flags & MP_ZEROED || size <= mp_largest_cleared) &&
      !(block.span->state == MP_SPAN_LARGE && block.span->was_clean))
    mp_fill((void *)block.address, 0, size);
  if (MP_LOAD(mp_hooks_active))
    mp_hooks_after_malloc((void *)block.address, size);
  return (void *)block.address;
}

MP_COLD __attribute__((noreturn)) static void die_of_bad_block(const void *pointer,
                                                               struct mp_caller caller) {
  struct mp_live_block live;
  uintptr_t address = mp_address_of(pointer);
  if (mp_heap_block_around(address, &live).address)
    mp_die_of_misuse(caller, "bad-free", pointer,
                     "invalid pointer, inside a block but not at its start");
  // After a slab or large block has been released, only the alignment suggests that this was a
  // block.
  bool was_a_block = mp_heap_block_at(address).address ||
                     (address % ((size_t)1 << mp_heap_layout.step_bits) == 0 &&
                      mp_unit_of(address) < mp_heap_layout.spans + mp_spans_end());
  if (was_a_block)
    mp_die_of_misuse(caller, "double-free", pointer,
                     "double free, of a block that is already free");
  mp_die_of_wild_pointer(pointer, caller);
}

MP_INLINE struct mp_heap_block live_block_at(const void *pointer, struct mp_live_block *live,
                                             struct mp_caller caller) {
  struct mp_heap_block block = mp_heap_block_at((uintptr_t)pointer);
  if (MP_UNLIKELY(!block.address || !mp_heap_read(block, live)))
    die_of_bad_block(pointer, caller);
  return block;
}

MP_UNRECORDED void mp_release_in_general(void *pointer) {
  struct mp_caller caller = MP_CALLER();
  if (!mp_heap_holds(pointer)) {
    mp_require_foreign_block(pointer, caller);
    MP_NEXT(free)(pointer);
    return;
  }
  if (MP_LOAD(mp_hooks_active) && !mp_hooks_before_free(pointer))
    return;
  struct mp_live_block live;
  struct mp_heap_block block = live_block_at(pointer, &live, caller);
  if (live.size >= MP_LARGE_BLOCK)
    mp_poll_rss_before_release(live.size);
  struct mp_thread *self = mp_thread_enter(MP_TO_RELEASE);
  record_end(self, block, &live);
  mp_heap_release(cache_of(self), block);
  mp_thread_leave(self);
}

// A large block that grows gets room to grow again, so that all its copying adds up to linear time.
static struct mp_heap_block allocate_to_move(struct mp_heap_cache *cache, size_t size,
                                             size_t old_size) {
  if (size > MP_SLAB_BLOCK_MAX && size > old_size) {
    struct mp_heap_block roomy = mp_heap_allocate(cache, size + size / 4, 1);
    if (roomy.address) {
      roomy.span->large_size = size;
      return roomy;
    }
  }
  return mp_heap_allocate(cache, size, 1);
}

// Hooks expect the new block to exist before the old one goes.
MP_UNRECORDED static void *reallocate_with_hooks(void *pointer, size_t old_size, size_t size,
                                                 struct mp_caller caller) {
  void *moved = mp_allocate_in_general(size, 1, 0, caller);
  if (moved) {
    mp_move(moved, pointer, mp_min(size, old_size));
    mp_release_in_general(pointer);
  }
  return moved;
}

// Adding up a large block's counters at each of many small reallocs would take quadratic time. So
// each realloc earns a budget in proportion to its change in size. Once a thread has overspent, the
// counts are left for a later realloc or free.
static bool may_count_later(struct mp_heap_cache *cache, size_t size, size_t old_size) {
  const uint64_t allowance = 256 * MP_MIB, change = mp_max(size, old_size) - mp_min(size, old_size);
  if (!cache || old_size <= MP_SLAB_BLOCK_MAX)
    return false;
  cache->resize_counting_cost -= mp_min(cache->resize_counting_cost, 16 * MP_KIB + 16 * change);
  if (cache->resize_counting_cost > allowance)
    return true;
  cache->resize_counting_cost += old_size;
  return false;
}

// Leaves the counters in place, except those beyond the new size, which must be cleared.
static void record_end_uncounted(struct mp_thread *self, struct mp_heap_block block,
                                 struct mp_live_block *live, size_t size) {
  const size_t kept = mp_round_up(size, mp_shadow.histograms ? MP_ACCESS_BYTES : MP_GRANULE);
  unpublish(self, block, live->size);
  live->accesses =
      kept < live->size ? mp_shadow_total(block.address + kept, live->size - kept, true) : 0;
  if (counting() == MP_COUNTS_SPLIT)
    live->split = mp_split_total(block.address + kept, mp_excess(live->size, kept), true);
  mp_recorder_remove(self, block.address, live, counting());
}

// A realloc is recorded as a free and then an allocation, so the peak never includes both blocks.
MP_UNRECORDED void *mp_reallocate(void *pointer, size_t size, struct mp_caller caller) {
  if (MP_UNLIKELY(!mp_heap_holds(pointer))) {
    mp_require_foreign_block(pointer, caller);
    return MP_NEXT(realloc)(pointer, size);
  }
  struct mp_live_block live;
  struct mp_heap_block old = live_block_at(pointer, &live, caller), block = old;
  size = mp_max(size, 1);
  if (MP_UNLIKELY(MP_LOAD(mp_hooks_active)))
    return reallocate_with_hooks(pointer, live.size, size, caller);
  if (!is_allowed(size, 1))
    return fail(size, caller);
  if (live.size >= MP_LARGE_BLOCK && size < live.size)
    mp_poll_rss_before_release(live.size - size);

  struct mp_thread *self = mp_thread_enter(MP_TO_ALLOCATE);
  if (self && live.size >= MP_LARGE_BLOCK && size < live.size)
    mp_peak_before_shrinking(self, (struct mp_freed_block){old.address, live.size, live.key});
  mp_note_transit(MP_UNKNOWN_TRANSIT);
  bool moves = !mp_heap_resize(old, size);
  if (moves)
    block = allocate_to_move(cache_of(self), size, live.size);
  if (block.address) {
    if (counting() == MP_COUNTS_SPLIT) // What was written lives on, and may yet be read.
      mp_count_any_range(old.address, 1, MP_READ);
    if (!moves && may_count_later(cache_of(self), size, live.size))
      record_end_uncounted(self, old, &live, size);
    else
      record_end(self, old, &live);
    if (moves) {
      mp_move((void *)block.address, pointer, mp_min(size, live.size));
      mp_heap_release(cache_of(self), old);
    }
    record_new(self, block, size, live.size, 0, caller);
  }
  mp_note_transit(MP_NO_TRANSIT);
  mp_thread_leave(self);
  return block.address ? (void *)block.address : fail(size, caller);
}

MP_UNRECORDED void *__memprof_new(size_t size, struct mp_caller caller) {
  return mp_allocate(size, MP_BY_NEW, caller);
}

MP_UNRECORDED void *__memprof_new_aligned(size_t size, size_t alignment, struct mp_caller caller) {
  return mp_is_power_of_two(alignment) ? mp_allocate_in_general(size, alignment, MP_BY_NEW, caller)
                                       : NULL;
}

MP_UNRECORDED void __memprof_delete(void *block) { mp_release(block); }
