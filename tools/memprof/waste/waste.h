// Finds the waste in a typed heap: what each of five kinds of change would save, by the label of
// the blocks, their type and the field that owns them. docs/reference/waste.md defines the kinds.
//
// Terms:     footprint: the memory that the allocator spends on a block (profile/footprint.h).
// Invariant: each saving is a difference of footprints, for that change alone. What several changes
//            to one block would save twice is each row's `overlap`. The memory is read at most
//            three times. If room runs out or the process ends, one row says so, and is all.
// Limits:    1,048,576 rows. That row is then added for the rest.
#pragma once

#include "profile/footprint.h"
#include "profile/waste.h"
#include "typing/typed_heap.h"

// The caller sets the first fields, and the rest start as zeros.
struct waste_search {
  enum size_classes classes;
  // The graph has requested sizes and not rounded ones, and the runtime has cleared new blocks.
  bool is_recorded;
  unsigned exact_flag; // Otherwise, the flag of the nodes that do have their requested size.

  GArray *rows; // The result: of struct waste, whose ids are the blocks' labels. NULL if none.

  // Private.
  GArray *samples;
  uint32_t incomplete_label; // Any label, if rows are missing. Otherwise 0.
};

// Call it after heap_scan_read(), while the memory can be read and the graph has its final labels.
void waste_find(struct waste_search *search, struct typed_heap *heap, const struct heap_scan *scan);

// Call it after typed_heap_credit_fields(). It names the owners that only retention can tell, and
// drops the changes that save next to nothing.
void waste_finish(struct waste_search *search, const struct typed_heap *heap);

void waste_search_clear(struct waste_search *search);
