// Knows the containers and smart pointers of libstdc++ and libc++. Their DWARF does not say which
// elements are in use, or what type a node has, so those facts come from the libraries' layouts.
//
// Invariant: one member of each container is found by name, and the others by their fixed distance
//            from it. If a library changes that, the container's invariants fail, and it types
//            nothing.
#pragma once

#include "types/type_db.h"
#include "typing/reader.h"

enum container_kind {
  CONTAINER_STRING,
  CONTAINER_VECTOR,
  CONTAINER_DEQUE,
  CONTAINER_LIST,
  CONTAINER_FORWARD_LIST,
  CONTAINER_TREE,
  CONTAINER_HASH_TABLE,
  CONTAINER_UNIQUE_POINTER,
  CONTAINER_SHARED_POINTER,
  CONTAINER_WEAK_POINTER,
  CONTAINER_OPTIONAL,
  CONTAINER_VARIANT,
};

// What is the same for all containers of one type.
struct container {
  enum container_kind kind;
  const struct type *type;
  const struct type *element; // It has a size, except in a smart pointer. NULL for a variant.
  bool is_libcxx;
  uint64_t start;      // The offset of the member that was found by name,
  uint64_t start_size; // and its size.

  // For the containers that have nodes.
  const struct block_type *node;
  uint64_t node_size, element_offset;
  unsigned first_link, link_count; // The words of a node that lead to further nodes.
  bool may_cache_hash;             // If so, a node may be one word larger.
};

// Returns false if the type is no container that is known here.
bool container_describe(struct type_db *db, const struct type *type, struct container *container);

// The state of one container. What does not apply is 0.
struct container_contents {
  uint64_t size, capacity;        // As in found_container.
  struct mp_range storage;        // The elements, the buckets, or a deque's map. Empty if inline.
  uint64_t first;                 // The first node, or the object that a smart pointer points to.
  uint64_t counts;                // A shared_ptr's control block.
  const struct type *engaged;     // Of the object at the start of an optional or a variant.
  struct mp_range chunks;         // The part of a deque's map that points to its chunks.
  uint64_t chunk_length, skipped; // The elements in a chunk, and the unused ones before the first.
};

// Returns false if the container's invariants do not hold, as when it is not constructed.
bool container_read(const struct container *container, struct object_reader *reader,
                    uint64_t address, struct container_contents *contents);

// The offset of the object in a block from std::make_shared.
uint64_t shared_object_offset(bool is_libcxx, const struct type *element);

// Whether the object in such a block has not been destroyed.
bool is_shared_object_alive(bool is_libcxx, struct object_reader *reader, uint64_t block);
