// Records the blocks of the next allocator: what the malloc family and operator new have in common.
//
// Invariant: a block is recorded after the allocator returns it, and its record is removed before
//            the allocator gets it back. So no two threads ever hold the same address.
#pragma once

#include "blocks/address_table.h"
#include "interpose/preload/entry.h"
#include "recorder/recorder.h"

MP_INLINE void mp_require_start(void) {
  if (MP_UNLIKELY(mp_preload_mode == MP_PRELOAD_NOT_STARTED))
    mp_preload_start();
}

// False if `block` is certainly not recorded, and the runtime has started.
MP_INLINE bool mp_may_be_tracked(const void *block) {
  return mp_preload_mode < MP_PRELOAD_SAMPLING || mp_wide_table_may_hold(mp_address_of(block));
}

// Set during a call to a function that is diverted. What that allocates for itself is not recorded.
MP_SHARED MP_THREAD_VARIABLE bool mp_is_in_allocator_storage;
#define mp_is_in_allocator MP_THIS_THREAD(mp_is_in_allocator_storage)

// The allocator's functions are diverted, so its calls to itself are seen too.
MP_SHARED bool mp_sees_every_release;

// Records a new block if it is sampled, and returns it. It may be NULL.
void *mp_track(void *block, size_t size, struct mp_caller caller);
void mp_forget(void *block);
bool mp_forget_if_recorded(void *block); // For an address that need not be a block's.

// The same, with more code for less time.
void *mp_track_unsampled(void *block, size_t size, struct mp_caller caller);
bool mp_forget_quickly(void *block); // As mp_forget_if_recorded().

// Before and after a call that may replace `block`. `old` is NULL if the first returned false.
bool mp_take_for_resizing(void *block, size_t size, struct mp_live_block *old);
void mp_track_resizing(void *block, const struct mp_live_block *old, bool is_gone, void *moved,
                       size_t size, struct mp_caller caller);

// These three call the next allocator too.
void *mp_tracked_malloc(size_t size);
void mp_tracked_free(void *block);
void *mp_tracked_realloc(void *block, size_t size);
