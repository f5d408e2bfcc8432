// Gives call stacks that have the same innermost frames one label: the lowest number among their
// stack entries.
//
// Context:   as in graph.h.
#pragma once

#include "reach/graph.h"

struct mp_label {
  uint32_t label;
  uint32_t is_shared; // This field and the next are used in the entry that a label names.
  uint32_t mark;      // For whoever uses them.
  uint32_t globals, last_global;
};

// Fills `labels`, which is indexed by stack entry number. Compares the `depth` innermost frames, or
// whole entries if `depth` is 0. Returns how many labels the live blocks have, or 0 when out of
// memory.
size_t mp_labels_give(struct mp_list *labels, const struct mp_graph *graph, size_t depth);
