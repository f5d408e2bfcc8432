// An allocator's own functions on the slab heap. The program mixes them with malloc() and free(),
// so they must take our blocks, and they give ours where that makes no difference.

#include "common/bytes.h"
#include "interpose/linked/allocator.h"
#include "interpose/own_functions.h"

#include <malloc.h>

MP_UNRECORDED static void *allocate(const struct mp_own_call *call, struct mp_caller caller) {
  return call->traits & MP_OWN_SPECIAL || !mp_is_power_of_two(call->alignment)
             ? NULL
             : mp_allocate_in_general(call->size, call->alignment,
                                      call->traits & MP_OWN_ZEROED ? MP_ZEROED : 0, caller);
}

MP_UNRECORDED static void *resize(const struct mp_own_call *call, struct mp_caller caller) {
  const size_t old_size = malloc_usable_size(call->block);
  if (call->traits & MP_OWN_IN_PLACE)
    return call->size <= old_size ? call->block : NULL;
  bool frees = call->traits & MP_OWN_EMPTY_FREES && !call->size, is_plain = call->alignment <= 16;
  char *moved = frees      ? NULL
                : is_plain ? mp_reallocate(call->block, call->size, caller)
                : mp_is_power_of_two(call->alignment)
                    ? mp_allocate_in_general(call->size, call->alignment, 0, caller)
                    : NULL;
  if (moved && !is_plain)
    mp_move(moved, call->block, mp_min(old_size, call->size));
  if (moved ? !is_plain : frees || call->traits & MP_OWN_FAILURE_FREES)
    mp_release_in_general(call->block);
  if (moved && call->traits & MP_OWN_ZEROED && call->size > old_size)
    mp_fill(moved + old_size, 0, call->size - old_size);
  return moved;
}

// Where ours gives no block, the function itself fails in its own way.
MP_UNRECORDED size_t mp_own_call_serve(const struct mp_own_call *call, struct mp_caller caller) {
  if (mp_heap_holds(call->block)) {
    if (call->action == MP_OWN_RELEASE)
      return mp_release_in_general(call->block), 0;
    return call->action == MP_OWN_RESIZE ? (size_t)resize(call, caller)
                                         : malloc_usable_size(call->block);
  }
  bool allocates =
      call->action == MP_OWN_ALLOCATE || call->action == MP_OWN_ALLOCATE_INTO ||
      (call->action == MP_OWN_RESIZE && !call->block && !(call->traits & MP_OWN_IN_PLACE));
  void *block = allocates ? allocate(call, caller) : NULL;
  if (block && call->action == MP_OWN_ALLOCATE_INTO)
    return *(void **)call->arguments[0] = block, 0;
  return block ? (size_t)block : mp_own_call_pass_on(call);
}
