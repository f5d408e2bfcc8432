// The linked runtime's allocation and release, with recording. The malloc family and operator new
// share them.
//
// mp_allocate() and mp_release() are the inline fast paths, and the _in_general functions handle
// every case. A failed allocation sets errno and returns NULL, or ends the process if the options
// say so.
//
// Terms:     linked runtime: the one built into a program, with its own allocator.
#pragma once

#include "base/bytes.h"
#include "blocks/slab_heap.h"
#include "blocks/split_shadow.h"
#include "interpose/linked/hooks.h"
#include "recorder/large_blocks.h"
#include "recorder/recorder.h"
#include "recorder/stale_pointers.h"
#include "runtime/leak_scan.h"
#include "runtime/size_limits.h"

// Bits of `flags`: the block must be zeroed, and the caller is operator new.
enum { MP_ZEROED = 1, MP_BY_NEW = 2 };

// `alignment` is a power of two.
void *mp_allocate_in_general(size_t size, size_t alignment, unsigned flags,
                             struct mp_caller caller);
void mp_release_in_general(void *pointer);

// `pointer` is not NULL.
void *mp_reallocate(void *pointer, size_t size, struct mp_caller caller);

MP_INLINE struct mp_heap_cache *mp_heap_cache_of(struct mp_thread *self) {
  return (struct mp_heap_cache *)self->store;
}

// `old_size` is the size of the block that realloc replaced, or 0.
MP_INLINE void mp_record_new_block(struct mp_thread *self, struct mp_heap_block block, size_t size,
                                   size_t old_size, unsigned flags, struct mp_caller caller) {
  struct mp_live_block live =
      mp_recorder_describe(self, caller, size, MP_UNWEIGHTED,
                           flags & MP_BY_NEW ? MEMPROF_MADE_BY_NEW : MEMPROF_MADE_BY_MALLOC);
  mp_record_publish(block.record, &live);
  mp_recorder_add(self, block.address, &live, old_size);
  if (mp_block_has_extent((struct mp_range){block.address, size}))
    mp_block_extent_add(self, (struct mp_range){block.address, size}, 1);
  // The callers zero a new block that is small. realloc has copied `old_size` bytes.
  if (MP_UNLIKELY(old_size || size > mp_largest_cleared) && mp_clears_stale && size > old_size &&
      !(flags & MP_ZEROED))
    mp_clear_stale(self, live.key, (char *)block.address + old_size, size - old_size);
}

MP_INLINE void *mp_allocate(size_t size, unsigned flags, struct mp_caller caller) {
  struct mp_thread *self;
  if (MP_LIKELY(size - 1 < mp_min(MP_SLAB_BLOCK_MAX, MP_LARGE_BLOCK - 1) &&
                MP_LOAD(mp_allocation_limit) && !MP_LOAD(mp_hooks_active) &&
                (self = mp_thread_enter_quickly()))) {
    struct mp_heap_block block = mp_heap_allocate_small(mp_heap_cache_of(self), size);
    if (MP_LIKELY(block.address))
      mp_record_new_block(self, block, size, 0, flags, caller);
    mp_thread_leave_quickly(self);
    if (MP_LIKELY(block.address))
      return MP_UNLIKELY(size <= mp_largest_cleared) ? mp_fill((void *)block.address, 0, size)
                                                     : (void *)block.address;
  }
  return mp_allocate_in_general(size, 1, flags, caller);
}

// Prefetches the records on both sides, since blocks that were made together tend to be freed
// together, in either order.
MP_INLINE void mp_prefetch_neighbours(const struct mp_record *record) {
  __builtin_prefetch((const void *)((uintptr_t)record + 2ul * MP_CACHE_LINE), 1);
  __builtin_prefetch((const void *)((uintptr_t)record - 2ul * MP_CACHE_LINE), 1);
}

MP_INLINE void mp_release(void *pointer) {
  __builtin_prefetch(mp_shadow_counter((uintptr_t)pointer), 1); // While the record is fetched.
  struct mp_heap_block block;
  struct mp_live_block live;
  struct mp_thread *self;
  if (MP_LIKELY(mp_heap_holds(pointer) && (block = mp_heap_block_at((uintptr_t)pointer)).address &&
                !(MP_LOAD(mp_hooks_active) | mp_shadow.needs_slow_path) &&
                mp_heap_read(block, &live) && live.size < MP_LARGE_BLOCK &&
                (self = mp_thread_enter_quickly()))) {
    mp_prefetch_neighbours(block.record);
    mp_heap_unpublish(block);
    if (mp_block_has_extent((struct mp_range){block.address, live.size}))
      mp_block_extent_remove(self, (struct mp_range){block.address, live.size});
    live.accesses = mp_shadow_take(block.address, live.size);
    mp_heap_release(mp_heap_cache_of(self), block);
    mp_recorder_remove(self, block.address, &live, MP_COUNTS_ACCESSES);
    mp_thread_leave_quickly(self);
  } else if (pointer) {
    mp_release_in_general(pointer);
  }
}
