#include "interpose/detour/hooks.h"

#include "interpose/attached/mapping_hooks.h"
#include "interpose/detour/presence.h"
#include "interpose/loader_calls.h"
#include "interpose/preload/isolation.h"
#include "interpose/preload/mismatches.h"
#include "interpose/preload/tracking.h"
#include "runtime/missed_calls.h"

#include <unwind.h>

_Unwind_Reason_Code mp_note_exception(int version, _Unwind_Action actions);

// The personality routine of call_inside(), which runs when operator new throws through it.
__attribute__((used)) _Unwind_Reason_Code mp_note_exception(int version, _Unwind_Action actions) {
  (void)version;
  if (actions & _UA_CLEANUP_PHASE) {
    mp_is_in_allocator = false;
    mp_note_unrecorded_exception();
    mp_hook_leave();
  }
  return _URC_CONTINUE_UNWIND;
}

MP_UNRECORDED MP_NOINLINE static size_t call_inside(size_t a, size_t b, size_t c, size_t d,
                                                    size_t e, size_t trampoline) {
  __asm__(".cfi_personality 0x1b, mp_note_exception");
  mp_is_in_allocator = true;
  const size_t result = ((mp_own_function *)trampoline)(a, b, c, d, e, 0);
  mp_is_in_allocator = false;
  return result;
}

// `trampoline` is that of the function, or 0 if the block must not be replaced.
MP_UNRECORDED MP_NOINLINE static size_t serve_allocation(size_t result, size_t size, size_t filled,
                                                         size_t trampoline,
                                                         struct mp_caller caller) {
  if (MP_UNLIKELY(MP_LOAD(mp_malloc_is_foreign)))
    mp_note_malloc_reached();
  if (mp_preload_mode == MP_PRELOAD_EVERY_BLOCK)
    mp_track_unsampled((void *)result, size, filled, caller);
  else if (!mp_sampler_passes_over(&mp_thread_sampler, size))
    result = (size_t)mp_track_movable((void *)result, size, filled,
                                      trampoline && mp_isolation_covers(trampoline), caller);
  mp_hook_leave();
  return result;
}

// Registers are preserved only for an unknown allocator, which may have functions that we missed.
MP_NOINLINE static void serve_release(void *block, const void *return_address, size_t fifth) {
  if (!block || !mp_hook_enter())
    return;
  const bool keeps_registers =
      mp_is_unrecorded_code((uintptr_t)return_address) && !mp_is_in_allocator;
  if (keeps_registers)
    return_address = (const void *)fifth;
  if (mp_is_in_loader(return_address))
    mp_note_loader_free(block);
  if (mp_may_be_tracked(block) && !mp_forget_quickly(block) && keeps_registers)
    mp_note_unknown_detoured_block((uintptr_t)return_address);
  mp_hook_leave();
}

// A free is forwarded last, as a tail call.
MP_INLINE size_t serve(enum mp_allocator_function function, struct mp_own_call call,
                       const void *return_address, struct mp_caller caller) {
  const size_t *words = call.arguments;
  if (call.action == MP_OWN_RELEASE)
    serve_release(call.block, return_address, words[4]);
  if (call.action == MP_OWN_RELEASE || call.action == MP_OWN_MEASURE || mp_is_in_allocator ||
      !mp_hook_enter())
    return ((mp_own_function *)words[5])(words[0], words[1], words[2], words[3], words[4], 0);
  if (function == MP_FUNCTION_calloc && mp_is_in_loader(return_address))
    mp_note_loader_calloc(words[0], words[1]);
  if (call.action == MP_OWN_ALLOCATE)
    return serve_allocation(call_inside(words[0], words[1], words[2], words[3], words[4], words[5]),
                            call.size, call.traits & MP_OWN_ZEROED ? SIZE_MAX : 0,
                            call.traits & MP_OWN_SPECIAL ? 0 : words[5], caller);
  const struct mp_own_call copy = call;
  const size_t result = mp_own_call_serve(&copy, caller);
  mp_hook_leave();
  return result;
}

#define OWN(name, action, block, size, alignment, traits)                                          \
  MP_UNRECORDED static size_t hook_##name(size_t a, size_t b, size_t c, size_t d, size_t e,        \
                                          size_t trampoline) {                                     \
    const struct mp_own_call call = {call_inside, {a, b, c, d, e, trampoline},                     \
                                     action,      (void *)(block),                                 \
                                     size,        alignment,                                       \
                                     traits};                                                      \
    return serve(MP_FUNCTION_##name, call, __builtin_return_address(0), MP_CALLER());              \
  }
#include "protocol/allocator_functions.def"

// A table would have to be relocated in every process.
mp_own_function *mp_hook_for(unsigned function) {
#define OWN(name, ...)                                                                             \
  if (function == MP_FUNCTION_##name)                                                              \
    return hook_##name;
#include "protocol/allocator_functions.def"
#ifdef MP_IS_ATTACHED
  return mp_mapping_hook_for(function);
#else
  return NULL;
#endif
}
