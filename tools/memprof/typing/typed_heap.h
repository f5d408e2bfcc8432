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
#include "types/type.h"

struct typed_heap;

struct typed_block {
  const struct block_type *type; // NULL if it is unknown.
  const struct type *element;    // Of the objects in it. NULL if there is no DWARF for them.
  uint64_t offset, count;        // Where the first object lies, and how many are known to be in use.
};

struct typed_block typed_heap_block(const struct typed_heap *heap, size_t block);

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

// The field that owns the block: the one through which it is retained. NULL if there is none, as
// when several fields share the block. Before heap_scan_analyse(), it is known only for a block
// whose typed pointers all lie in one field. It may be called after the graph has been freed.
const char *typed_heap_owner(const struct typed_heap *heap, size_t block);
