// Finds for each reachable block the stacks that hold it: those whose blocks lie on every way from
// a root to it. It would be unreachable if all blocks of any one of them went.
//
// A block's holders are its own stack and those that all blocks pointing to it have in common. They
// begin as the stacks on the shortest way, and only lose members as other ways are found. Equal
// lists share their steps, so a block takes one number.
//
// Invariant: time and memory are bounded by multiples of the graph's. Where whole stacks would pass
//            those, stacks are told apart by fewer frames.
// Context:   as in graph.h.
#pragma once

#include "reach/roots.h"

// Adds them to the ledger's holders. It needs the graph's links.
enum memprof_marking mp_retention_find(struct mp_graph *graph, const struct mp_roots *roots);
