// Walks the objects in a typed block or a variable by their pointer maps. A walk either makes a
// claim (typing/state.h) for each pointer and container, or reports the containers to a visitor.
//
// Invariant: a walk reads only the elements that are known to be in use. In a C array, where that
//            is not known, it ends at the first element that is not plausible.
#pragma once

#include "typing/state.h"

struct walk {
  struct typed_heap *heap;
  void (*visit)(void *context, const struct found_container *found); // NULL to make claims.
  void *context;

  // Private.
  uint32_t source;
  uint64_t end; // Of the block or the variable.
  int depth;
};

void walk_variable(struct walk *walk, const struct variable *variable);

// The block has a role.
void walk_block(struct walk *walk, uint32_t block);

// Appends a claim to the queue for its role.
void add_claim(struct typed_heap *heap, struct claim claim);

// Turns the pointers that wait in the heap's batch into claims.
void resolve_pointers(struct typed_heap *heap);

// The objects in a block that has this role and extent.
struct typed_block objects_of(const struct role *role, uint32_t extent);
