// Gives stacks that begin with the same frames one label: the number of the first of their rows.
//
// Context: as in graph.h.
#pragma once

#include "reach/graph.h"

struct mp_label {
  uint32_t label;
  uint32_t is_shared; // This and the next are for a row that is a label.
  uint32_t mark;      // For whoever uses them.
  uint32_t globals, last_global;
};

// Fills `labels` by row number, going by the `depth` innermost frames, or with 0 by the whole row.
// Returns how many different ones the live blocks have, or 0 when out of memory.
size_t mp_labels_give(struct mp_list *labels, const struct mp_graph *graph, size_t depth);
