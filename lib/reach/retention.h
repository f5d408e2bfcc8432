// Finds the retainers of each reachable block: the call stacks that have a block on every path from
// a root to that block. The block would be unreachable if all blocks of any one retainer were
// freed.
//
// A block's retainers are its own stack, and the retainers that all blocks pointing to it have in
// common. They begin as the stacks on the shortest retention path, and only lose members as other
// paths are found. Equal lists share their steps (steps.h), so each block stores one number.
//
// Invariant: time and memory are bounded by multiples of the graph's. If whole stacks would exceed
//            those bounds, stacks are compared by fewer frames.
// Context:   as in graph.h.
#pragma once

#include "reach/roots.h"

// Adds the result to the ledger's retainers. Call mp_graph_link() first.
enum memprof_marking mp_retention_find(struct mp_graph *graph, const struct mp_roots *roots);
