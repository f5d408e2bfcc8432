// Decides what a block is, given one pointer to it. The block's size must fit, and its contents
// must be plausible: pointers hold addresses, numbers hold no pointer to a block, a vtable pointer
// leads to a module, and containers keep their invariants. That rejects most pointers that dangle
// or are not initialised.
//
// Invariant: if two types fit equally well, neither is given. One decision reads a bounded part of
//            the block.
#pragma once

#include "typing/state.h"

// What a claim makes of a block.
struct answer {
  struct role role; // Of kind ROLE_NONE if the claim does not fit. It has no field yet.
  uint32_t extent;
  bool is_contradicted; // The claim fits, and so does a different class by the vtable pointer.
};

// For a claim of a role from ROLE_POINTER to ROLE_COUNTS, which points `offset` bytes into the
// block.
struct answer fit_claim(struct typed_heap *heap, const struct role *claim, uint32_t block,
                        uint64_t offset);

// Whether the block can come from a request for `size` bytes.
bool fits_request(const struct typed_heap *heap, uint32_t block, uint64_t size);

// Whether the block has the size of one of the container's nodes.
bool fits_node(const struct typed_heap *heap, uint32_t block, const struct container *container);

// Whether the memory at `address` can hold an object of the map's type.
bool is_plausible(struct typed_heap *heap, const struct pointer_map *map, uint64_t address);

// type_as_block(), with a cache.
const struct block_type *block_type_for(struct pointer_map *map, bool is_array);
