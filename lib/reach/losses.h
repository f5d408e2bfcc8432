// Finds the lost blocks, which no root reaches. It separates the dropped blocks, whose last pointer
// the program lost, from the blocks that were lost with them.
//
// Context:   as in graph.h.
#pragma once

#include "reach/roots.h"

// Adds the result to the ledger's retainers. Returns false when out of memory.
bool mp_losses_find(struct mp_graph *graph, const struct mp_roots *roots);
