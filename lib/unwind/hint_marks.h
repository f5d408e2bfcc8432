// Frames that stand for the hint of an operator new. The hinted form calls the plain one through
// one of them, so a walk meets the hint on the stack, and no state has to outlive an exception.
//
// The C++ archive is linked apart from the rest, so the name is a reserved one.
#pragma once

#include "base/compiler.h"

#include <memprof/extension_format.h>

enum { MP_HINT_MARK_SIZE = 32, MP_HINT_MARKS = 4 };
MP_SHARED const char __memprof_hint_marks[];

typedef void *mp_any_new(size_t size, size_t second, size_t third);

MP_INLINE void *mp_call_with_hint(uint8_t hint, mp_any_new *plain, size_t size, size_t second,
                                  size_t third) {
  const size_t maker = hint < 128    ? MEMPROF_HINTED_COLD
                       : hint == 222 ? MEMPROF_HINTED_AMBIGUOUS
                       : hint > 222  ? MEMPROF_HINTED_HOT
                                     : MEMPROF_HINTED_NOT_COLD;
  const char *mark = __memprof_hint_marks + (maker - MEMPROF_HINTED_COLD) * MP_HINT_MARK_SIZE;
  return ((void *(*)(size_t, size_t, size_t, mp_any_new *))mark)(size, second, third, plain);
}

// The stack flags for a frame that returns to this address; 0 unless it is a mark.
MP_INLINE uint32_t mp_hint_flags_at(uintptr_t address) {
  const size_t index = (address - (uintptr_t)__memprof_hint_marks) / MP_HINT_MARK_SIZE;
  return index < MP_HINT_MARKS ? (uint32_t)(MEMPROF_HINTED_COLD + index) << MEMPROF_MAKER_SHIFT : 0;
}
