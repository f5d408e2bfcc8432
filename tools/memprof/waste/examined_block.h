// What the search for waste knows about one block, and its parts share.
#pragma once

#include "profile/footprint.h"
#include "typing/typed_heap.h"
#include "waste/contents.h"

struct examined_block {
  uintptr_t address;
  // The requested size, if `is_size_exact`. Otherwise it includes the allocator's rounding.
  uint64_t size;
  bool is_size_exact;
  bool was_cleared; // Whatever the program has not written is zero.
  bool has_edges;   // It points to a block, or its pointers could not be followed.
  struct typed_block typed;
  const struct found_container *container; // If the block is a container's storage, or NULL.
  enum size_classes classes;
};

static inline bool is_array(const struct examined_block *block) {
  return block->typed.type && block->typed.type->form == MEMPROF_FORM_ARRAY;
}

// Whether a request for `size` bytes could have got this block. glibc adds 16 bytes to a chunk if
// the rest of a free one is too small to keep.
static inline bool could_be_size(const struct examined_block *block, uint64_t size) {
  return footprint(block->classes, size) + (block->classes == CLASSES_OF_GLIBC ? 16 : 0) >=
         footprint(block->classes, block->size);
}

// What the block's footprint falls by if the block shrinks by `bytes`.
static inline uint64_t saving_of(const struct examined_block *block, uint64_t bytes) {
  return footprint(block->classes, block->size) -
         footprint(block->classes, MAX(mp_excess(block->size, bytes), 1));
}
