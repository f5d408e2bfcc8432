// Records the blocks of the next allocator: what the malloc family and operator new have in common.
//
// Invariant: a block is recorded after the allocator returns it, and its record is removed before
//            the allocator gets it back. So no two threads ever hold the same address.
#pragma once

#include "blocks/address_table.h"
#include "interpose/preload/entry.h"
#include "recorder/recorder.h"

// The weight of the allocation about to be made, or 0 if it is not to be recorded. Starts the
// runtime if need be.
uint64_t mp_weigh_allocation_slow(size_t size);

MP_INLINE uint64_t mp_weigh_allocation(size_t size) {
  return MP_LIKELY(mp_preload_mode == MP_PRELOAD_EVERY_BLOCK) ? 1 : mp_weigh_allocation_slow(size);
}

// False if `block` is certainly not recorded, and the runtime has started.
MP_INLINE bool mp_may_be_tracked(const void *block) {
  return mp_preload_mode < MP_PRELOAD_SAMPLING || mp_wide_table_may_hold((uintptr_t)block);
}

// Returns `block`, which may be NULL.
void *mp_track(void *block, size_t size, uint64_t weight, struct mp_caller caller);

// These three call the next allocator too.
void *mp_tracked_malloc(size_t size);
void mp_tracked_free(void *block);
void *mp_tracked_realloc(void *block, size_t size);
