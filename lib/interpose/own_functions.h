// Intercepts an allocator's own functions: those that it has besides the standard ones, such as
// mallocx() and mi_free().
//
// We do not export these names as we do malloc, because programs test for them to learn which
// allocator they have. Instead we rebind them (loader/rebinding.h) in the libraries that the
// program starts with. The allocator's standard functions are rebound too, for the lookups that
// bypass ours: RTLD_DEEPBIND and dlsym().
#pragma once

#include "base/compiler.h"
#include "protocol/allocator_functions.h"

// Unused arguments are harmless in this calling convention, so one type serves all.
typedef size_t mp_own_function(size_t, size_t, size_t, size_t, size_t, size_t);

// One intercepted call, decoded by its row in protocol/allocator_functions.def.
struct mp_own_call {
  mp_own_function *original;
  size_t arguments[6];
  enum mp_own_action action;
  void *block;
  size_t size, alignment;
  unsigned traits; // Bits of enum mp_own_trait.
};

// For allocator_functions.def. Overflow gives SIZE_MAX, a size that no allocation can have.
MP_INLINE size_t product(size_t count, size_t size) {
  size_t total;
  return __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total;
}

// At start-up. Does nothing after the first time.
void mp_own_functions_start(void);

// The allocator's definition, or NULL if it is not rebound.
mp_own_function *mp_own_function_original(enum mp_allocator_function function);

// Performs the call, and returns its result. Each runtime defines this.
size_t mp_own_call_serve(const struct mp_own_call *call, struct mp_caller caller);

// Calls the allocator's original function.
MP_INLINE size_t mp_own_call_pass_on(const struct mp_own_call *call) {
  const size_t *words = call->arguments;
  return call->original(words[0], words[1], words[2], words[3], words[4], words[5]);
}
