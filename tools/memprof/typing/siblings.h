// Uses the other blocks of a recorded block's stack, its *siblings*. If all siblings that have a
// type agree, a block without one gets it too, provided that its size and contents fit. That
// reaches the blocks behind `void *`, and the lost ones. The stack's own type counts as one
// sibling.
#pragma once

#include "typing/typed_heap.h"

// Gives such blocks their types, and leaves the claims from their contents. Returns how many.
size_t type_by_siblings(struct typed_heap *heap);

// The types of one stack's blocks. It starts as zeros.
struct type_tally {
  const struct block_type *type; // NULL if no block has one, or if they differ.
  uint64_t blocks, typed_blocks;
};

// `type` may be NULL.
void type_tally_add(struct type_tally *tally, const struct block_type *type);

// The type that all the stack's blocks count as, or NULL.
const struct block_type *type_tally_result(const struct type_tally *tally);
