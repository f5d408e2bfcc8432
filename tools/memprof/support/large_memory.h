// Asks for huge pages for memory that is about to be filled. Faulting in small pages one by one
// would take as long as the filling.
#pragma once

#include "base/compiler.h"

#include <sys/mman.h>

static inline void *with_huge_pages(void *memory, size_t size) {
  if (size >= 2 * MP_HUGE_PAGE_SIZE)
    madvise((void *)mp_round_down((uintptr_t)memory, MP_PAGE_SIZE), size, MADV_HUGEPAGE);
  return memory;
}
