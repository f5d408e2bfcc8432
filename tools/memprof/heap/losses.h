// Finds the lost blocks, which no root reaches. It separates the dropped blocks, whose last pointer
// the program lost, from the blocks that were lost with them.
#pragma once

#include "heap/graph.h"

// Appends the result to `rows`, as mp_scan_rows. Returns false if there is no room.
bool losses_find(const struct heap_graph *graph, struct spill_array *rows);
