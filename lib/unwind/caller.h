// Where a stack begins: the registers of the function that called into the runtime.
#pragma once

#include "common/compiler.h"

// As they will be when the call returns.
struct mp_caller {
  uintptr_t sp;
  uintptr_t bp;
};

MP_INLINE struct mp_caller mp_caller_of_frame(const void *frame) {
  struct mp_caller caller = {(uintptr_t)frame + 2 * sizeof(uintptr_t),
                             *(const volatile uintptr_t *)frame};
  return caller;
}

// Use in a function that only unrecorded frames separate from the program's. The result stays good
// across a tail call.
#define MP_CALLER() mp_caller_of_frame(__builtin_frame_address(0))

MP_INLINE uintptr_t mp_caller_return_address(struct mp_caller caller) {
  return ((const uintptr_t *)caller.sp)[-1];
}
