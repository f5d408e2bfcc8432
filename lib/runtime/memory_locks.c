#include "runtime/memory_locks.h"

#include "base/list.h"
#include "os/mapping.h"
#include "recorder/peak_tracker.h"
#include "recorder/thread.h"
#include "resident/extent_list.h"
#include "resident/region_kinds.h"
#include "runtime/start.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { SPARE_EXTENTS = 64 }; // For extents that other threads add meanwhile.

struct listing {
  struct mp_region region, previous;
  struct mp_regions regions;
  struct mp_listed_extent room[];
};

// Whether the piece is the profiler's. `usual` is the part of its region.
static bool is_ours(uint32_t usual, struct mp_piece piece) {
  return (piece.mapping    ? piece.mapping->part
          : piece.is_block ? MEMPROF_IN_HEAP
                           : usual) == MEMPROF_IN_PROFILER;
}

// Of the linked runtime's heap, only the spans in use are the program's.
static bool is_in_our_heap(struct mp_piece piece) {
  return mp_program.is_linked && piece.mapping && piece.mapping->part == MEMPROF_IN_ALLOCATOR;
}

// Appends the program's ranges to `ranges`. Locking splits and merges regions, so nothing is locked
// until the whole map has been read.
static bool list_ranges(struct mp_list *ranges) {
  const struct mp_ledger_view *view = &mp_current_ledger()->view;
  const size_t capacity = MP_LOAD(view->header->resident.extent_count) + SPARE_EXTENTS;
  const size_t size = sizeof(struct listing) + capacity * sizeof(struct mp_listed_extent);
  struct listing *listing = mp_map(size, "memprof memory locks", 0);
  if (!listing)
    return false;
  struct mp_extent_lists extents = mp_extents_copy(view, listing->room, capacity);
  struct mp_region *region = &listing->region;
  mp_regions_open(&listing->regions, AT_FDCWD, "/proc/thread-self/");
  for (; mp_regions_next(&listing->regions, region); listing->previous = *region) {
    uint32_t usual = mp_region_part(&listing->regions, region, &listing->previous);
    if (mp_extents_may_lack_own(&extents, view, region))
      usual = MEMPROF_IN_PROFILER;
    MP_FOR_EACH_PIECE(piece, &extents, region->range) {
      if (!is_ours(usual, piece) && !is_in_our_heap(piece))
        MP_LIST_APPEND(ranges, struct mp_range, piece.range.start, piece.range.size);
    }
  }
  const bool is_whole = mp_regions_close(&listing->regions) && !ranges->has_failed;
  mp_unmap(listing, size);
  return is_whole;
}

// Returns 0 if the ranges may be locked, or else a negated errno value. Exceeding RLIMIT_MEMLOCK
// takes privilege, which is tested by locking a dummy mapping that is just over the limit.
static long check_limit(const struct mp_list *ranges) {
  // The linked runtime's heap is not in `ranges`.
  size_t total = mp_program.is_linked ? mp_current_heap_size(mp_current_ledger()) : 0;
  for (size_t index = 0; index < ranges->count; index++)
    total += ((const struct mp_range *)ranges->items)[index].size;
  struct rlimit limit = {0, 0};
  MP_SYSTEM(prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
  if (total <= limit.rlim_cur)
    return 0;
  const size_t size = mp_round_up(limit.rlim_cur + 1, MP_PAGE_SIZE);
  void *trial = mp_map(size, "memprof memory locks", MP_MAP_INACCESSIBLE);
  if (!trial)
    return -ENOMEM;
  // Locking inaccessible pages can report an error although they were locked. The kernel refuses to
  // discard locked pages, which tells the two cases apart.
  const long error = MP_SYSTEM(mlock2, trial, size, MLOCK_ONFAULT);
  const bool is_locked = !error || !mp_map_discard(trial, size);
  mp_unmap(trial, size);
  return is_locked ? 0 : error;
}

// As in the kernel, a range that cannot be locked or filled is no error.
static void lock_ranges(const struct mp_list *ranges, int flags) {
  for (size_t index = 0; index < ranges->count; index++) {
    const struct mp_range range = ((const struct mp_range *)ranges->items)[index];
    MP_SYSTEM(mlock2, range.start, range.size, flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
  }
}

static void note_locks(int flags) {
  mp_map_set_future_locked(flags & MCL_FUTURE);
  if (mp_program.lock_heap)
    mp_program.lock_heap(flags);
}

// Calls the real mlockall(). Making the linked runtime's shadow memory resident would exhaust any
// machine, so it adds MCL_ONFAULT.
static long leave_to_kernel(int flags) {
  const bool would_fill_shadow = mp_program.is_linked && flags & MCL_CURRENT;
  const bool was_locked = mp_map_is_future_locked();
  mp_map_set_future_locked(was_locked || flags & MCL_FUTURE); // Before another thread maps.
  const long error = MP_SYSTEM(mlockall, flags | (would_fill_shadow ? MCL_ONFAULT : 0));
  if (error)
    mp_map_set_future_locked(was_locked);
  else
    note_locks(flags);
  return error;
}

static bool can_lock_by_range(int flags) {
  return flags & MCL_CURRENT && !(flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)) &&
         mp_current_ledger() && mp_sandbox_allows(SYS_mlock2, NULL) &&
         mp_sandbox_allows(SYS_prlimit64, NULL);
}

// Only munlockall() ends MCL_FUTURE without touching our mappings.
static long set_future(int flags) {
  return flags & MCL_FUTURE          ? leave_to_kernel(flags & ~MCL_CURRENT)
         : mp_map_is_future_locked() ? mp_unlock_all_memory()
                                     : 0;
}

long mp_lock_all_memory(int flags) {
  struct mp_list ranges = {0};
  const bool is_listed = can_lock_by_range(flags) && list_ranges(&ranges);
  const long error = is_listed ? check_limit(&ranges) ?: set_future(flags) : leave_to_kernel(flags);
  if (is_listed && !error) {
    if (flags & MCL_FUTURE) // Another thread may have mapped more before that took effect.
      list_ranges(&ranges);
    lock_ranges(&ranges, flags);
    note_locks(flags);
  }
  mp_list_drop(&ranges);
  return error;
}

long mp_unlock_all_memory(void) {
  const long error = MP_SYSTEM(munlockall);
  if (!error)
    note_locks(0);
  return error;
}
