// Gives types to the blocks of a scanned heap, and tells which field owns each.
//
// A block's type comes from its allocation stack, from the typed pointers that lead to it, from its
// vtable pointer, or from the other blocks of its stack. Pointers are followed from the globals,
// the thread-local variables and the variables of each stack frame.
//
// Terms:     block: a node of the scan's graph (heap/graph.h), known by its index.
//            field: the interned name of the innermost member outside the standard library that
//            holds a pointer or a container, as "Shop::orders". Without such a member it is the
//            variable, as "orders" or "orders in main()".
// Invariant: a block with two different answers has no type. The image and the DWARF are untrusted.
//            Time and memory are linear in the number of blocks and pointers.
#pragma once

#include "heap/scan.h"
#include "typing/modules.h"

// A flag for a node of glibc's that is one word larger than its block, for the next chunk's header.
enum { NODE_COVERS_HEADER = 1 << 6 };

struct typing_input {
  struct typer *typer; // After typer_load().
  // Its graph has all blocks and its index. Its memory must be readable until the last call of
  // typed_heap_visit_containers().
  struct heap_scan *scan;
  const struct mp_list *threads, *registers; // As in root_facts.
  // The flag of the nodes that were recorded, or 0 if all were. Such a node has its requested size,
  // and its label stands for its stack. The others have the size that the allocator has rounded to.
  unsigned recorded_flag;
  // Copies the frames of the stack with that label, and returns their number. May be NULL.
  size_t (*frames_of)(const void *context, uint32_t label, uint64_t frames[UINT8_MAX + 1]);
  const void *context;
};

// Never fails. If there is no room, or the heap would take too long, no block has a type.
struct typed_heap *typed_heap_new(const struct typing_input *input);
void typed_heap_free(struct typed_heap *heap);
const struct spill_space *typed_heap_space(const struct typed_heap *heap);

struct typed_block {
  const struct block_type *type; // NULL if it is unknown.
  const struct type *element;    // Of the objects in it. NULL if there is no DWARF for them.
  uint64_t offset, count; // Where the first object lies, and how many are known to be in use.
};

struct typed_block typed_heap_block(const struct typed_heap *heap, size_t block);

// Whether the block's stack takes it for an array, while its contents show a header with data.
bool typed_heap_refutes_stack(struct typed_heap *heap, size_t block);

#define NO_BLOCK UINT32_MAX

// A standard container that has passed the checks of its invariants.
struct found_container {
  enum { FOUND_STRING, FOUND_VECTOR, FOUND_HASH_TABLE, FOUND_OTHER } kind;
  const struct type *type;
  const char *field;
  uint64_t address;
  uint32_t holder;  // The block that it lies in, or NO_BLOCK for a variable.
  uint32_t storage; // The block with its elements or buckets, or NO_BLOCK if it has none.
  // In elements. A string's leave out the final zero. A hash table's capacity is its buckets.
  uint64_t size, capacity;
  uint64_t element_size; // For a hash table, that of a bucket.
};

// Calls `visit` once for each container in a typed block or in a variable. Blocks come by rising
// address. The image's memory must still be readable, and the graph must still have its index.
void typed_heap_visit_containers(struct typed_heap *heap,
                                 void (*visit)(void *context, const struct found_container *found),
                                 void *context);

// Whether the block is the storage or a node of one container, or belongs to a unique_ptr.
bool typed_heap_is_exclusive(const struct typed_heap *heap, size_t block);

// Call after heap_scan_analyse() of a scan with `keeps_node_rows`. Finds the fields that own the
// blocks. Returns for each of the scan's rows the field through which its parent row holds its
// blocks, or NULL if there is no one such field. Free the array with g_free().
const char **typed_heap_credit_fields(struct typed_heap *heap, const struct heap_scan *scan);

// The field that owns the block: the one through which it is retained. NULL if there is none, as
// when several fields share the block. Before typed_heap_credit_fields(), it is known only for an
// exclusive block, and for one whose typed pointers all lie in one field. It may be called after
// the graph has been freed.
const char *typed_heap_owner(const struct typed_heap *heap, size_t block);
