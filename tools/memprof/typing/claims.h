// Checks the claims (typing/state.h) against their blocks, and follows each block that gets a type,
// until no claim is left. The certain claims go first.
//
// It is a breadth-first search. Each wave of claims is sorted by address, so that the image is read
// in long runs and not once for each block.
//
// Invariant: a block changes its role only to a struct around it or to a certain role, so it is
//            followed a bounded number of times.
#pragma once

#include "typing/state.h"

void settle_claims(struct typed_heap *heap);

// Takes the type from each block that has it only through a block that has since lost its own.
// Returns how many those are.
size_t retract_tainted(struct typed_heap *heap);

// Takes the type from each block that plain pointers have typed, if a `void *` points to it too and
// nothing confirms the type. Those pointers may dangle, while the `void *` has the memory's new
// block. A vtable pointer confirms a type, as do the stack and a member that leads to a typed
// block.
void drop_doubted(struct typed_heap *heap);
