// The interface of a heap for cold blocks: those that the compiler has hinted to be long-lived and
// seldom accessed. Such a heap takes its memory from the cold range (range.h). There are two such
// heaps, and a process uses one of them.
//
// Invariant: a heap is thread-safe and fork-safe, and never returns a block outside the range.
#pragma once

#include "hints/range.h"

#pragma GCC visibility push(hidden)

struct cold_heap {
  // Called once the range is placed. Returns false if this heap is unavailable.
  bool (*start)(void);
  // `size` is from 1 to the range's capacity, and `alignment` is a power of two up to
  // COLD_SPAN_SIZE. Returns NULL on failure.
  void *(*allocate)(size_t size, size_t alignment);
  void (*release)(void *block);
};

extern const struct cold_heap __memprof_jemalloc_heap, __memprof_span_heap;

#pragma GCC visibility pop
