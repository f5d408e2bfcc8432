// The heaps that can fill the cold range. A process uses one.
//
// Invariant: each is safe in any thread and across fork, and never hands out a block outside the
//            range.
#pragma once

#include "hints/range.h"

#pragma GCC visibility push(hidden)

struct cold_heap {
  // Once the range is placed. Returns false if this heap cannot serve.
  bool (*start)(void);
  // `size` is from 1 to its capacity, and `alignment` a power of two up to COLD_SPAN_SIZE.
  // Returns NULL on failure.
  void *(*allocate)(size_t size, size_t alignment);
  void (*release)(void *block);
};

extern const struct cold_heap __memprof_jemalloc_heap, __memprof_span_heap;

#pragma GCC visibility pop
