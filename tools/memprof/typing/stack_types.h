// The types that the allocation stacks of recorded blocks give (symbolize/frame_typing.h). They
// reject the claims of dangling pointers, and type the blocks that no typed pointer leads to.
#pragma once

#include "typing/state.h"

// Fills in the heap's `stack_roles` and `filled_stacks`.
void find_stack_types(struct typed_heap *heap);

// Returns the role that the block's stack gives it, or 0.
static inline uint32_t role_by_stack(const struct typed_heap *heap, uint32_t block) {
  return heap->stack_roles && is_recorded(heap, block)
             ? GPOINTER_TO_UINT(g_hash_table_lookup(
                   heap->stack_roles, GUINT_TO_POINTER(graph_node_at(heap->graph, block).label)))
             : 0;
}

// Whether the code that allocated the block writes to it as to one object, and not to an array.
static inline bool is_filled_as_one(const struct typed_heap *heap, uint32_t block) {
  return heap->filled_stacks && is_recorded(heap, block) &&
         g_hash_table_contains(heap->filled_stacks,
                               GUINT_TO_POINTER(graph_node_at(heap->graph, block).label));
}

// Whether the block's stack allows this role. A stack may know only the header of a larger struct.
bool stack_allows(const struct typed_heap *heap, uint32_t block, const struct role *role);
