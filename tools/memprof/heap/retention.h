// Finds the retainers of each reachable block: the labels that have a block on every path from a
// root to that block. The block would be unreachable if all blocks of any one retainer were freed.
//
// A block's retainers are its own label, and the retainers that all blocks pointing to it have in
// common. They begin as the labels on the shortest retention path, and only lose members as other
// paths are found. Equal lists share their steps (steps.h), so each block stores one number.
//
// Invariant: time and memory are bounded by multiples of the graph's. If the labels would exceed
//            those bounds, they are merged: stacks are compared by fewer frames.
#pragma once

#include "heap/root_names.h"

struct retention_input {
  const struct heap_graph *graph;
  const struct spill_array *modules; // This and the next are as in root_names.
  const struct mp_list *threads;
  // Returns a hash of the `depth` innermost frames of a label's stack. NULL if labels are no
  // stacks.
  uint64_t (*hash_label)(void *context, uint32_t label, size_t depth);
  void *context;
  // Unless NULL, receives a uint32_t for each node: the number of its row, or 0 if it has none.
  struct spill_array *node_rows;
};

// Appends the result to `rows`, as mp_scan_rows, unless it fails.
enum memprof_marking retention_find(const struct retention_input *input, struct spill_array *rows);
