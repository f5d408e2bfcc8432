// Runs every allocator walker (heap/allocators/walker.h) over an image, and gathers what they find.
// A process may use several allocators at once.
//
// Invariant: the blocks are sorted by address and do not overlap. So are both lists of ranges. The
//            blocks lie in a spill array, and are sorted in place.
#pragma once

#include "heap/allocators/walker.h"
#include "heap/graph.h"

#include <glib.h>

// One arena or size class.
struct allocator_bin {
  const char *allocator;
  struct bin_usage usage;
};

struct walked_heap {
  // Of graph_node. A node covers the block and any header word that follows it. Its `label` is the
  // number of further bytes that the allocator counts for it, as for a block with its own mapping.
  struct spill_array blocks;
  GArray *allocator_memory, *unwalked; // Of mp_range.
  GArray *bins;                        // Of allocator_bin.
  uint64_t unwalked_bytes;
  GPtrArray *allocators; // The names of those that were walked.
  GPtrArray
      *unknown_versions; // The names of those that are there, in a version that we do not know.
  bool is_busy;          // A later image may be more complete.
};

// Lack of room shows in the space's `has_failed`.
void walked_heap_find(struct walked_heap *heap, const struct process_image *image,
                      struct spill_space *space);

// Does nothing to a heap that is all zeros, and leaves it so.
void walked_heap_clear(struct walked_heap *heap);

// Of several allocators, the one with the most live bytes names the heap. NULL if there is none.
const char *main_allocator(const struct walked_heap *heap);
