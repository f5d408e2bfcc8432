// Finds the lost blocks, and tells those that were dropped from those lost with them.
//
// Context: as in graph.h.
#pragma once

#include "reach/roots.h"

// Adds them to the ledger's holders. Returns false when out of memory.
bool mp_losses_find(struct mp_graph *graph, const struct mp_roots *roots);
