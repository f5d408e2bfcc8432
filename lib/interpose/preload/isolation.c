#include "interpose/preload/isolation.h"

#include "base/bytes.h"
#include "interpose/detour/detours.h"
#include "interpose/preload/rounding.h"
#include "interpose/preload/tracking.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "runtime/missed_calls.h"
#include "runtime/options.h"
#include "runtime/start.h"

#include <errno.h>

static struct {
  void *(*memalign)(size_t alignment, size_t size);
  void (*free)(void *block);
  size_t (*usable_size)(void *block);
  bool is_glibc;
  struct mp_range slots; // After attaching: where its functions' trampolines are.
} allocator;

// glibc ignores the size in a sized release. So does mimalloc, until it has mi_free_small().
static bool is_supported(const struct link_map *library, bool is_glibc) {
  const bool is_mimalloc = mp_symbol_in(library, "mi_malloc");
  if (mp_program.is_attached)
    return is_glibc || (is_mimalloc && !mp_symbol_in(library, "mi_free_small"));
  return mp_program.knows_rounding &&
         (is_glibc || is_mimalloc || mp_symbol_in(library, "dallocx") ||
          mp_symbol_in(library, "tc_malloc"));
}

// The slots of the library's detours, or an empty range.
static struct mp_range slots_of(const struct link_map *library) {
  const struct mp_slot *slot = mp_detour_plan.slots;
  for (const struct mp_area *area = mp_detour_plan.areas;
       area < mp_detour_plan.areas + mp_detour_plan.area_count; slot += area++->count)
    if (area->count && mp_loaded_object_at((void *)slot->entry).map == library)
      return (struct mp_range){area->start, area->count * sizeof *slot};
  return (struct mp_range){0, 0};
}

void mp_isolation_start(const struct link_map *library, bool is_glibc) {
  if (!mp_watch_capacity())
    return;
  if (library && mp_options.sample_interval && is_supported(library, is_glibc)) {
    allocator.memalign = mp_symbol_in(library, "memalign");
    allocator.free = mp_symbol_in(library, "free");
    allocator.usable_size = mp_symbol_in(library, "malloc_usable_size");
    allocator.is_glibc = is_glibc;
    allocator.slots = slots_of(library);
  }
  mp_watches_start(allocator.memalign && allocator.free && allocator.usable_size);
}

// The program may have asked for any alignment that the old block has, so the new one keeps it.
MP_UNRECORDED void *mp_isolate(void *block, size_t size, size_t filled,
                               struct mp_watch_request *request) {
  // A function that we do not follow may be a sized release.
  if (!allocator.is_glibc && !mp_program.is_attached && MP_LOAD(mp_has_missed_calls))
    return block;
  const size_t alignment = mp_max((uintptr_t)block & -(uintptr_t)block, MP_PAGE_SIZE);
  const int error = errno;
  mp_is_in_allocator = true;
  const size_t usual_size = allocator.usable_size(block);
  // The further byte keeps the next block, and its header, out of the page after the watched ones.
  char *isolated = usual_size < size || usual_size > UINT32_MAX / 2
                       ? NULL
                       : allocator.memalign(alignment, mp_round_up(usual_size, MP_PAGE_SIZE) + 1);
  if (isolated) {
    const size_t usable_size = allocator.usable_size(isolated), kept = mp_min(filled, usual_size);
    mp_move(isolated, block, kept);
    // rallocx() and mi_rezalloc() promise zeros, but clear only what lies beyond the usable size.
    if (!allocator.is_glibc)
      mp_fill(isolated + kept, 0, usable_size - kept);
    allocator.free(block);
    request->is_isolated = true;
    request->usable_size = (uint32_t)usable_size;
    request->usual_size = (uint32_t)usual_size;
  }
  mp_is_in_allocator = false;
  errno = error;
  return isolated ?: block;
}

bool mp_isolation_covers(size_t trampoline) {
  return !mp_program.is_attached || mp_range_holds(allocator.slots, trampoline);
}

bool mp_isolation_allows(const struct mp_own_call *call) {
  return mp_watches_are_on && call->action != MP_OWN_EXPAND &&
         !(call->traits & (MP_OWN_SPECIAL | MP_OWN_IN_PLACE)) &&
         mp_isolation_covers(call->arguments[5]);
}

// jemalloc's flags are kept, since a program that destroys an arena relies on the choice of cache.
size_t mp_isolation_pass_on(const struct mp_own_call *call) {
#ifndef MP_IS_ATTACHED
  if (call->action == MP_OWN_MEASURE)
    return mp_watch_usual_size((uintptr_t)call->block, mp_own_call_pass_on(call));
  mp_own_function *const unsized = mp_own_function_original(MP_FUNCTION_dallocx);
  if (unsized && call->original == mp_own_function_original(MP_FUNCTION_sdallocx))
    return unsized(call->arguments[0], call->arguments[2], 0, 0, 0, 0);
  if (!(unsized && call->original == unsized) && !(call->traits & MP_OWN_STORES_SIZES)) {
    allocator.free(call->block);
    return 0;
  }
#endif
  return mp_own_call_pass_on(call);
}
