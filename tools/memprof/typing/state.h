// What the files of this folder share while they type a heap.
//
// Terms:     role: what a pointer says of the block that it leads to, or what a block has been
//            found to be. Roles are interned, so a claim or a block needs only a number.
//            claim: a pointer with its role, which waits to be checked against its block.
//            certain: a role from a container or a smart pointer. Those own what they point to, so
//            they cannot dangle. A plain pointer's claim yields to a certain one.
#pragma once

#include "typing/pointer_map.h"
#include "typing/typed_heap.h"
#include "typing/variables.h"
#include "typing/vtables.h"

enum role_kind {
  ROLE_NONE,
  ROLE_UNTYPED, // A `void *`, which only casts doubt on the claims of other pointers.
  // These claims leave the block's type to be found from its size and contents (typing/fit.h).
  ROLE_POINTER, // A plain pointer to `type`.
  ROLE_VTABLE,  // No pointer: the block begins with a vtable pointer.
  ROLE_OWNER,   // A unique_ptr to `type`. This and all later claims are certain.
  ROLE_COUNTS,  // The control block of a shared_ptr to `type`.
  // These are claims, and also what the block then is.
  ROLE_STORAGE, // Elements of `type`. The extent says how many are in use.
  ROLE_CHUNK,   // Of a deque. The extent has the first element in use above CHUNK_BITS.
  ROLE_NODE,    // Of `container`.
  ROLE_BUCKETS, // Of `container`.
  // These are only what a block is.
  ROLE_OBJECT, // One `type` at `offset`. If there is no `block`, an unknown struct begins so.
  ROLE_ARRAY,  // From `offset` on. Of the extent's elements, the later may be uninitialised.
  ROLE_CLASS,  // A class of which only the name is known. It begins with `type`, unless NULL.
  ROLE_NAME,   // Only `block` is known, from the allocation stack.
};
enum { CHUNK_BITS = 16 };

struct role {
  const struct type *type;
  const struct container *container;
  const struct block_type *block;
  const char *field;
  uint32_t offset;
  enum role_kind kind;

  // These follow from the fields above.
  struct pointer_map *map; // Of `type`.
  enum { FIELD_OF_STRUCT, FIELD_IS_GLOBAL, FIELD_IS_LOCAL } field_kind;
};

enum { ROLE_BITS = 24, RECENT_ROLE_BITS = 8 };

struct block_state {
  uint32_t role : ROLE_BITS; // 0 if the block has no type.
  uint32_t is_certain : 1;
  uint32_t is_exclusive : 1;
  uint32_t is_doubted : 1; // A `void *` points to its start.
  uint32_t is_mixed : 1;   // Pointers in different fields lead to it.
  uint32_t has_claims : 1; // Its contents have given claims.
  uint32_t is_tainted : 1; // Those claims may be wrong, since it has lost the role that gave them.
  // It has had two different answers, and takes only certain claims. This flag and the next last
  // from pass to pass.
  uint32_t is_disputed : 1;
  uint32_t is_banned : 1; // Both answers were certain, so it takes no claim.
  uint32_t extent;
};

struct claim {
  uint32_t target, source; // Blocks. The source is NO_BLOCK for a variable.
  uint32_t role;
  uint32_t detail; // The extent for a role that has one, and otherwise the offset in the target.
};

// A claim that agrees with its block's type.
struct typed_edge {
  uint32_t target, source;
  uint32_t role : ROLE_BITS;
  uint32_t is_first : 1; // The target has its role from this claim.
};

// Pointers are looked up in batches, so that their cache misses overlap.
enum { POINTER_BATCH = 64 };
struct unresolved_pointer {
  uint64_t address;
  const uint32_t *bucket;
  uint32_t source, role;
};

struct typed_heap {
  struct typing_input input;
  const struct heap_graph *graph;
  struct object_reader reader;
  struct pointer_maps maps;
  struct vtables *vtables;
  GArray *variables;

  GPtrArray *roles; // By number.
  GHashTable *role_numbers;
  uint32_t recent_roles[1 << RECENT_ROLE_BITS]; // A direct-mapped cache of that table.
  GHashTable *stack_roles;                      // By label; see typing/stack_types.h. May be NULL.
  GHashTable *filled_stacks;                    // The labels for is_filled_as_one(). May be NULL.

  struct spill_space space;
  struct spill_array states;    // Of block_state, by block. Empty if typing has failed.
  struct spill_array claims[2]; // Those of plain pointers, and the certain ones.
  struct spill_array edges;     // Of typed_edge, in the order in which they were checked.
  struct spill_array owners;    // A role for each block, after typed_heap_credit_fields().
  struct unresolved_pointer batch[POINTER_BATCH];
  size_t batch_count;
  int64_t steps_left; // Bounds the time for a heap or DWARF that is corrupt.
};

// Returns the role's number, or 0 if there are too many.
uint32_t role_number(struct typed_heap *heap, struct role role);

static inline const struct role *role_at(const struct typed_heap *heap, uint32_t number) {
  return heap->roles->pdata[number];
}

static inline struct block_state *state_of(const struct typed_heap *heap, size_t block) {
  return (struct block_state *)heap->states.items + block;
}

static inline bool is_glibc_chunk(const struct typed_heap *heap, size_t block) {
  return graph_node_at(heap->graph, block).flags & NODE_COVERS_HEADER;
}

// The bytes that the program may use.
static inline struct mp_range range_of(const struct typed_heap *heap, size_t block) {
  const struct mp_range range = node_range(graph_node_at(heap->graph, block));
  return (struct mp_range){range.start,
                           range.size - (is_glibc_chunk(heap, block) ? sizeof(uint64_t) : 0)};
}

static inline bool is_recorded(const struct typed_heap *heap, size_t block) {
  const unsigned flag = heap->input.recorded_flag;
  return !flag || graph_node_at(heap->graph, block).flags & flag;
}

// Returns the block that starts at `address`, or NO_BLOCK.
static inline uint32_t block_at(const struct typed_heap *heap, uint64_t address) {
  const uint32_t *bucket = graph_bucket(heap->graph, address);
  const uint32_t block = bucket ? graph_search(heap->graph, bucket, address) : NO_BLOCK;
  return bucket && graph_node_at(heap->graph, block).start == address ? block : NO_BLOCK;
}
