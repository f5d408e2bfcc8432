// Serves an allocator's own functions, such as mallocx(), from the slab heap. The program mixes
// them with malloc() and free(), so they must accept our blocks. They also return our blocks,
// unless the call needs a feature of that allocator.

#include "base/bytes.h"
#include "interpose/linked/allocator.h"
#include "interpose/own_functions.h"
#include "runtime/missed_calls.h"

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

MP_UNRECORDED static void *copy_text(const struct mp_own_call *call, struct mp_caller caller) {
  const char *text = (const char *)call->arguments[0];
  if (call->traits & MP_OWN_SPECIAL || !text)
    return NULL;
  size_t length = 0;
  while (length < call->size && text[length])
    length++;
  char *copy = mp_allocate_in_general(length + 1, 1, 0, caller);
  if (copy)
    ((char *)mp_move(copy, text, length))[length] = '\0';
  return copy;
}

static void store_size(const struct mp_own_call *call, size_t argument, void *block) {
  if (call->traits & MP_OWN_STORES_SIZES && call->arguments[argument])
    *(size_t *)call->arguments[argument] = malloc_usable_size(block);
}

MP_UNRECORDED static size_t serve_our_block(const struct mp_own_call *call,
                                            struct mp_caller caller) {
  if (call->action == MP_OWN_RELEASE) {
    store_size(call, 1, call->block);
    mp_release_in_general(call->block);
    return 0;
  }
  if (call->action != MP_OWN_RESIZE)
    return malloc_usable_size(call->block);
  store_size(call, 2, call->block);
  void *moved = resize(call, caller);
  store_size(call, 3, moved);
  return (size_t)moved;
}

// oneTBB initialises itself at its first allocation, which it never sees because we serve it.
static void initialise_tbb(void) {
  mp_own_function *make = mp_own_function_original(MP_FUNCTION_scalable_malloc),
                  *release = mp_own_function_original(MP_FUNCTION_scalable_free);
  if (make && release)
    release(make(1, 0, 0, 0, 0, 0), 0, 0, 0, 0, 0);
}

// If we do not allocate the block, the original function is called. It either fails in its own way,
// or returns a block that is not recorded.
MP_UNRECORDED size_t mp_own_call_serve(const struct mp_own_call *call, struct mp_caller caller) {
  if (mp_heap_holds(call->block))
    return serve_our_block(call, caller);
  if (call->action == MP_OWN_TRIM_TBB)
    initialise_tbb();
  const bool stores = call->action == MP_OWN_ALLOCATE_INTO,
             copies = call->action == MP_OWN_COPY_TEXT,
             allocates = call->action == MP_OWN_ALLOCATE || stores ||
                         (call->action == MP_OWN_RESIZE && !call->block &&
                          !(call->traits & MP_OWN_IN_PLACE));
  void *block = copies ? copy_text(call, caller) : allocates ? allocate(call, caller) : NULL;
  if (block && stores)
    return *(void **)call->arguments[0] = block, 0;
  if (block)
    return (size_t)block;
  const size_t result = mp_own_call_pass_on(call);
  if (stores ? !(int)result : (allocates || copies) && result)
    mp_note_missed_calls();
  return result;
}
