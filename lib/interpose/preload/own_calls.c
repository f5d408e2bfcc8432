// An allocator's own functions, recorded as the standard ones are.

#include "base/bytes.h"
#include "interpose/detour/detours.h"
#include "interpose/own_functions.h"
#include "interpose/preload/isolation.h"
#include "interpose/preload/tracking.h"
#include "loader/next_symbol.h"
#include "runtime/leak_scan.h"
#include "runtime/missed_calls.h"

// mimalloc reports the start of the space that it set aside. An aligned block begins further in: at
// a multiple of a power of two or, if it was aligned with an offset, anywhere.
static bool forget_visited(const void *heap, const void *area, char *start, size_t size,
                           void *unused) {
  enum { LARGEST_ALIGNMENT_WITH_OFFSET = 4096 };
  (void)heap, (void)area, (void)unused;
  if (!start || mp_forget_if_recorded(start))
    return true;
  for (size_t alignment = MP_PLACE_SIZE, tried = 0; alignment <= size; alignment *= 2) {
    const size_t gap = -(uintptr_t)start & (alignment - 1);
    if (gap != tried && mp_forget_if_recorded(start + (tried = gap)))
      return true;
  }
  for (size_t gap = MP_PLACE_SIZE; gap < mp_min(size, LARGEST_ALIGNMENT_WITH_OFFSET);
       gap += MP_PLACE_SIZE)
    if (mp_forget_if_recorded(start + gap))
      break;
  return true;
}

static void forget_heap(size_t heap) {
  typedef bool visiting(size_t heap, bool all, __typeof__(forget_visited) *visit, void *context);
  visiting *visit = (visiting *)mp_detour_plan.visit_blocks;
  if (!visit && !mp_sees_every_release)
    visit = (visiting *)mp_next_symbol("mi_heap_visit_blocks");
  if (visit)
    visit(heap, true, forget_visited, NULL);
  else
    mp_note_missed_calls();
}

// The allocator's strdup may call our malloc, which must not make a second record.
MP_UNRECORDED static size_t copy_text(const struct mp_own_call *call, struct mp_caller caller) {
  const bool was_inside = mp_is_in_allocator;
  mp_is_in_allocator = true;
  char *copy = (char *)mp_own_call_pass_on(call);
  mp_is_in_allocator = was_inside;
  return (size_t)mp_track_movable(copy, copy ? mp_text_length(copy) + 1 : 0, SIZE_MAX,
                                  mp_isolation_allows(call), caller);
}

MP_UNRECORDED static size_t resize(const struct mp_own_call *call, struct mp_caller caller) {
  struct mp_live_block old;
  bool was_tracked = mp_take_for_resizing(call->block, call->size, &old);
  const size_t kept = mp_kept_by_resizing(call->block, was_tracked ? &old : NULL, call->size);
  size_t result = mp_own_call_pass_on(call), size = call->size;
  void *moved = (void *)result;
  if (call->action == MP_OWN_EXPAND) { // It may also take some extra bytes.
    moved = result >= size ? call->block : NULL;
    size += moved ? mp_min(result - size, call->arguments[2]) : 0;
  }
  bool is_gone =
      moved || call->traits & MP_OWN_FAILURE_FREES || (call->traits & MP_OWN_EMPTY_FREES && !size);
  moved = mp_track_resizing(call->block, was_tracked ? &old : NULL, is_gone, moved, size, kept,
                            mp_isolation_allows(call), caller);
  return call->action == MP_OWN_EXPAND ? result : (size_t)moved;
}

MP_UNRECORDED size_t mp_own_call_serve(const struct mp_own_call *call, struct mp_caller caller) {
  // For an aligned block, nallocx() promises the program more than our size class.
  if (call->action == MP_OWN_MEASURE || call->action == MP_OWN_EXPAND ||
      call->alignment > sizeof(void *))
    mp_note_use_of_slack();
  if (call->action == MP_OWN_RESIZE || call->action == MP_OWN_EXPAND)
    return resize(call, caller);
  if (call->action == MP_OWN_COPY_TEXT)
    return copy_text(call, caller);
  if (call->action == MP_OWN_RELEASE && call->block)
    mp_forget(call->block);
  if (call->action == MP_OWN_DESTROY_HEAP && call->arguments[0])
    forget_heap(call->arguments[0]);
  if ((call->action == MP_OWN_RELEASE || call->action == MP_OWN_MEASURE) &&
      mp_may_be_isolated(call->block))
    return mp_isolation_pass_on(call);
  size_t result = mp_own_call_pass_on(call);
  if (call->action == MP_OWN_ALLOCATE)
    return (size_t)mp_track_movable((void *)result, call->size,
                                    call->traits & MP_OWN_ZEROED ? SIZE_MAX : 0,
                                    mp_isolation_allows(call), caller);
  if (call->action == MP_OWN_ALLOCATE_INTO && !(int)result)
    *(void **)call->arguments[0] = mp_track_movable(*(void **)call->arguments[0], call->size, 0,
                                                    mp_isolation_allows(call), caller);
  return result;
}
