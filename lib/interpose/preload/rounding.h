// What the program's allocator adds to a request, to reach its size class.
//
// Invariant: a size always gets the same answer, so what is added for a block is taken off again.
// Ordering:  none; threads that race to learn a class store the same value.
#pragma once

#include "base/compiler.h"

enum { MP_CLASS_STEP = 8, MP_CLASSES_KEPT = 512, MP_SMALLEST_GLIBC_CHUNK = 32 };

// By size in steps, rounded up. 0 until it is learnt.
MP_SHARED uint16_t mp_class_sizes[MP_CLASSES_KEPT];

// Returns false if the allocator does not tell.
struct link_map;
bool mp_rounding_start(const struct link_map *library, bool is_glibc);

// The same, for an allocator that is built in.
bool mp_rounding_use(uintptr_t function);

size_t mp_learn_class_size(size_t size);

// The allocator's own answer for a live block of the next malloc(), or SIZE_MAX if it gives none.
size_t mp_ask_usable_size(void *block);

// While this is positive, pass each new block of the next malloc() to mp_rounding_check(). That
// compares our size classes with the allocator's answer, and withdraws the figure if they differ.
MP_SHARED int32_t mp_rounding_checks_left;
void mp_rounding_check(void *block, size_t size);

// For a scan, so it takes no lock and the block may have been freed unseen. The word before the
// block must be readable. Never write on the strength of this answer.
size_t mp_usable_size_of(uintptr_t start, size_t size);

// Call only after the allocator has served a block. `size` is at least 1.
MP_INLINE size_t mp_rounding_of(size_t size) {
  const size_t step = (size + MP_CLASS_STEP - 1) / MP_CLASS_STEP;
  const size_t known = MP_LIKELY(step < MP_CLASSES_KEPT) ? MP_LOAD(mp_class_sizes[step]) : 0;
  return (MP_LIKELY(known) ? known : mp_learn_class_size(size)) - size;
}
