// Records the blocks of the program's own allocator, in the preload and attached runtimes. The
// malloc family, operator new and the detour hooks share these functions.
//
// Terms:     attached runtime: the one that `memprof attach` loads into a running process.
//            detour: a jump patched over the start of a function (protocol/detour_plan.h).
// Invariant: a block is recorded after the allocator returns it, and its record is removed before
//            the allocator gets it back. So no two threads ever work on the same address.
#pragma once

#include "blocks/address_table.h"
#include "interpose/preload/entry.h"
#include "recorder/recorder.h"

MP_INLINE void mp_require_start(void) {
  if (MP_UNLIKELY(mp_preload_mode == MP_PRELOAD_NOT_STARTED))
    mp_preload_start();
}

// False only if the runtime has started and `block` is certainly not recorded.
MP_INLINE bool mp_may_be_tracked(const void *block) {
  return mp_preload_mode < MP_PRELOAD_SAMPLING || mp_wide_table_may_hold(mp_address_of(block));
}

// True during a call to a detoured function, whose own allocations are not recorded.
MP_SHARED MP_THREAD_VARIABLE bool mp_is_in_allocator_storage;
#define mp_is_in_allocator MP_THIS_THREAD(mp_is_in_allocator_storage)

// True if the allocator's functions have detours, so that we see its calls to itself too.
MP_SHARED bool mp_sees_every_release;

// Records a new block, unless sampling skips it. Returns `block`, which may be NULL. The block's
// first `filled` bytes have their contents, and the rest may be cleared; see stale_pointers.h.
void *mp_track(void *block, size_t size, size_t filled, struct mp_caller caller);
// As mp_track(), but with `is_movable` it may replace the block, for `--idle`; see isolation.h. The
// caller must then use the result.
void *mp_track_movable(void *block, size_t size, size_t filled, bool is_movable,
                       struct mp_caller caller);
// Records a free. A block without a record counts as a mismatch; see mismatches.h.
void mp_forget(void *block);
// Records a free if the address has a record, and returns whether it had one.
bool mp_forget_if_recorded(void *block);

// A faster mp_track(), for when every block is recorded.
void *mp_track_unsampled(void *block, size_t size, size_t filled, struct mp_caller caller);
// A faster mp_forget_if_recorded().
bool mp_forget_quickly(void *block);

// Call before a realloc or its like. Moves the block's record to `old`, and returns false if it has
// none.
bool mp_take_for_resizing(void *block, size_t size, struct mp_live_block *old);
// Call after that realloc. `old` is NULL if there was no record. `is_gone` says that the old block
// no longer exists, and `moved` is the new block or NULL. The rest is as for mp_track_movable().
void *mp_track_resizing(void *block, const struct mp_live_block *old, bool is_gone, void *moved,
                        size_t size, size_t filled, bool is_movable, struct mp_caller caller);
// Call between those two, before the realloc, to get `filled`.
size_t mp_kept_by_resizing(void *block, const struct mp_live_block *old, size_t size);

// Each of these calls the next allocator and records the call.
void *mp_tracked_malloc(size_t size);
void mp_tracked_free(void *block);
void *mp_tracked_realloc(void *block, size_t size);
