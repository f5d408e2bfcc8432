// The parts of the walker for mimalloc.
//
// mimalloc keeps blocks of one size in a "page" of 64 KiB or more, which has a descriptor and three
// lists of free blocks. A block that is in none of them is live. Version 2 has its descriptors at
// the start of aligned segments, and version 3 has a page map from addresses to descriptors. Both
// lead to all pages, including those that an ended thread has abandoned.
#pragma once

#include "heap/allocators/module_state.h"

enum {
  MIMALLOC_SLICE_SIZE = 64 << 10, // Pages consist of slices.
  // Up to here each size class has a line in the usage. Larger blocks are rounded more finely.
  MIMALLOC_LARGEST_CLASS = 128 << 10,
};

// A page's descriptor, in the terms that all versions share.
struct mimalloc_page {
  struct mp_range descriptor;
  struct mp_range slices;
  uint64_t start, block_size;
  uint64_t reserved; // The blocks that fit.
  uint64_t capacity; // The blocks that have been put on a list so far.
  uint64_t used;     // Of `capacity`: those that are not in `free` or `local_free`.
  uint64_t free, local_free, thread_free; // The first block of each list, or 0.
  uint64_t alignment_gap; // In a page of one block: how far into it the program's pointer is.
};

// One copy of mimalloc in the process.
struct mimalloc {
  struct image_cache *cache;
  const struct image_module *module;
  const struct walk_output *output;
  GArray *in_use;  // See words_in_use().
  GArray *delayed; // Sorted: freed blocks that are on a heap's list and not on their page's.
  size_t next_delayed;
  GTree *classes; // From a block size to its bin_usage.
  struct bin_usage large, unused;
  bool may_be_changing; // See may_be_in_allocator().
  bool is_busy;
};

// Whether the page's counts fit each other, and its blocks fit its slices.
bool mimalloc_page_is_sound(const struct mimalloc *heap, const struct mimalloc_page *page);

// Reports a sound page's live blocks, or else the page as unwalked. Pages must come in order of
// address.
void mimalloc_report_page(struct mimalloc *heap, const struct mimalloc_page *page);

// Each returns false, having reported nothing, unless the heap is of its version. `queues` is the
// address of the page queues in the main thread's heap.
bool mimalloc_walk_segments(struct mimalloc *heap, uint64_t queues);
bool mimalloc_walk_page_map(struct mimalloc *heap);

// Counts free slices that are yet to be given back. `slices` has a bit for each, from `start` on.
void mimalloc_add_unused(struct mimalloc *heap, uint64_t start, uint64_t slices);
