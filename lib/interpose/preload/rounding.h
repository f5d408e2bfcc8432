// Rounding: the bytes that the program's allocator adds to a request, to reach its size class.
//
// Invariant: a size always gets the same answer, so a free subtracts what the allocation added.
// Ordering:  none; threads that race to learn a class store the same value.
#pragma once

#include "base/compiler.h"

enum { MP_CLASS_STEP = 8, MP_CLASSES_KEPT = 512, MP_SMALLEST_GLIBC_CHUNK = 32 };

// A cache of class sizes, indexed by the request in steps, rounded up. 0 if not yet known.
MP_SHARED uint16_t mp_class_sizes[MP_CLASSES_KEPT];

struct link_map;
// Finds the library's function for size classes. Returns false if it has none.
bool mp_rounding_start(const struct link_map *library, bool is_glibc);

// As mp_rounding_start(), given that function of a built-in allocator, or 0.
bool mp_rounding_use(uintptr_t function);

// Asks the allocator for the class size of a request, and caches the answer.
size_t mp_learn_class_size(size_t size);

// How many bytes of a live block the program may have written, which realloc() preserves. That can
// exceed `size`, which it asked for. Returns SIZE_MAX if unknown.
size_t mp_writable_size_of(void *block, size_t size);

// While this is positive, pass each new block from the next allocator to mp_rounding_check(). It
// compares our size classes with the allocator's answer, and marks the rounding as unknown if they
// differ too often.
MP_SHARED int32_t mp_rounding_checks_left;
void mp_rounding_check(void *block, size_t size);

// Call only after the allocator has served a block. `size` is at least 1.
MP_INLINE size_t mp_rounding_of(size_t size) {
  const size_t step = (size + MP_CLASS_STEP - 1) / MP_CLASS_STEP;
  const size_t known = MP_LIKELY(step < MP_CLASSES_KEPT) ? MP_LOAD(mp_class_sizes[step]) : 0;
  return (MP_LIKELY(known) ? known : mp_learn_class_size(size)) - size;
}
