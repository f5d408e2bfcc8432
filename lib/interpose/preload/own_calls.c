// An allocator's own functions, recorded as the standard ones are.

#include "common/bytes.h"
#include "common/next_symbol.h"
#include "interpose/diverted/diversions.h"
#include "interpose/own_functions.h"
#include "interpose/preload/tracking.h"
#include "runtime/marking.h"
#include "runtime/opening.h"

static bool forget_visited(const void *heap, const void *area, void *block, size_t size,
                           void *unused) {
  (void)heap, (void)area, (void)size, (void)unused;
  if (block)
    mp_forget(block);
  return true;
}

static void forget_heap(size_t heap) {
  typedef bool visiting(size_t heap, bool all, __typeof__(forget_visited) *visit, void *context);
  visiting *visit = mp_sees_every_release ? (visiting *)mp_plan.visit_blocks
                                          : MP_NEXT_AS(visiting *, "mi_heap_visit_blocks");
  if (visit)
    visit(heap, true, forget_visited, NULL);
  else
    mp_note_missed_calls();
}

MP_UNRECORDED static size_t resize(const struct mp_own_call *call, struct mp_caller caller) {
  struct mp_live_block old;
  bool was_tracked = mp_take_for_resizing(call->block, call->size, &old);
  size_t result = mp_own_call_pass_on(call), size = call->size;
  void *moved = (void *)result;
  if (call->action == MP_OWN_STRETCH) { // It may also take some extra bytes.
    moved = result >= size ? call->block : NULL;
    size += moved ? mp_min(result - size, call->arguments[2]) : 0;
  }
  bool is_gone =
      moved || call->traits & MP_OWN_FAILURE_FREES || (call->traits & MP_OWN_EMPTY_FREES && !size);
  mp_track_resizing(call->block, was_tracked ? &old : NULL, is_gone, moved, size, caller);
  return result;
}

MP_UNRECORDED size_t mp_own_call_serve(const struct mp_own_call *call, struct mp_caller caller) {
  if (call->action == MP_OWN_MEASURE || call->action == MP_OWN_STRETCH)
    mp_note_use_of_slack();
  if (call->action == MP_OWN_RESIZE || call->action == MP_OWN_STRETCH)
    return resize(call, caller);
  if (call->action == MP_OWN_RELEASE && call->block)
    mp_forget(call->block);
  if (call->action == MP_OWN_DESTROY_HEAP && call->arguments[0])
    forget_heap(call->arguments[0]);
  size_t result = mp_own_call_pass_on(call);
  if (call->action == MP_OWN_ALLOCATE)
    mp_track((void *)result, call->size, caller);
  if (call->action == MP_OWN_ALLOCATE_INTO && !(int)result)
    mp_track(*(void **)call->arguments[0], call->size, caller);
  if (call->action == MP_OWN_COPY_TEXT && result)
    mp_track((void *)result, mp_text_length((const char *)result) + 1, caller);
  return result;
}
