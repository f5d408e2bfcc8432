// Finds the pointers in the blocks and the roots, and stores them in the graph. It reads the blocks
// once, in address order. Afterwards the process may continue.
//
// Three forms of value count as a pointer to a block:
// - Plain: an aligned word with the address of any byte of the block.
// - Tagged: an aligned word with such an address in its low 48 bits, and anything above them.
// - Packed: a plain pointer that is not aligned.
// Other data takes the last two forms by chance more easily, so edges.c restricts where they point.
#pragma once

#include "heap/graph.h"
#include "heap/memory.h"

struct edge_rules {
  // Returns how many bytes of a block the program may have used, which can be more than its size.
  // NULL if it uses only the size.
  size_t (*usable_size)(void *context, struct mp_range block);
  void *context;
  // Roots in this range are glibc's, which also point to the headers of free chunks. May be empty.
  struct mp_range glibc;
};

// Needs the graph's index and roots. A failure shows in `memory` or in the spill space.
void edges_read(struct heap_graph *graph, struct heap_memory *memory,
                const struct edge_rules *rules);
