// Passes the hot or cold hint of an operator new to the recorder, through the call stack.
//
// The hinted operator calls the plain one through a small trampoline, called a mark. There is one
// mark for each class of hint, and the unwinder recognises its address. So no thread-local state
// needs resetting when the operator throws.
//
// The C++ archive is linked separately from the runtime, so the marks have a reserved global name.
#pragma once

#include "base/compiler.h"

#include <memprof/extension_format.h>

enum { MP_HINT_MARK_SIZE = 32, MP_HINT_MARKS = 4 };
MP_SHARED const char __memprof_hint_marks[];

typedef void *mp_any_new(size_t size, size_t second, size_t third);

// Calls `plain` through the mark for this hint.
MP_INLINE void *mp_call_with_hint(uint8_t hint, mp_any_new *plain, size_t size, size_t second,
                                  size_t third) {
  const size_t maker = hint < 128    ? MEMPROF_HINTED_COLD
                       : hint == 222 ? MEMPROF_HINTED_AMBIGUOUS
                       : hint > 222  ? MEMPROF_HINTED_HOT
                                     : MEMPROF_HINTED_NOT_COLD;
  const char *mark = __memprof_hint_marks + (maker - MEMPROF_HINTED_COLD) * MP_HINT_MARK_SIZE;
  return ((void *(*)(size_t, size_t, size_t, mp_any_new *))mark)(size, second, third, plain);
}

// Returns the hint's stack flags if `address` is a return address in a mark, and otherwise 0.
MP_INLINE uint32_t mp_hint_flags_at(uintptr_t address) {
  const size_t index = (address - (uintptr_t)__memprof_hint_marks) / MP_HINT_MARK_SIZE;
  return index < MP_HINT_MARKS ? (uint32_t)(MEMPROF_HINTED_COLD + index) << MEMPROF_MAKER_SHIFT : 0;
}
