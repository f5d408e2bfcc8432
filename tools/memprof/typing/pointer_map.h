// The *pointer map* of a type, as in a precise garbage collector: a flat list of the places in an
// object that lead to other objects, or that show whether some memory can be such an object.
//
// Invariant: unions have no slots, since nothing tells which member is in use.
// Limits:    a map has at most 4,096 slots. Further members are left out.
#pragma once

#include "typing/containers.h"
#include "typing/embeddings.h"

enum slot_kind {
  SLOT_POINTER,
  SLOT_CONTAINER,
  SLOT_ARRAY, // Of elements that have pointers.
  SLOT_VTABLE,
  SLOT_NUMBER, // An aligned word that begins with a number, and so is no pointer.
};

struct slot {
  enum slot_kind kind;
  uint64_t offset;
  const struct type *type;
  const char *field; // As in typing/typed_heap.h. NULL if no member within this type names it.
  const struct container *container;

  // For the code that follows pointers: the role that it made for this slot last, and with which
  // field.
  const char *role_field;
  uint32_t role;
};

struct pointer_map {
  const struct type *type;
  struct slot *slots;
  size_t count;
  bool leads_on;              // Some slot can lead to a block.
  struct container container; // If the type is one.

  // For typing/fit.h: what the pointers to this type have led to so far.
  uint64_t exact_fits, arrays, misfits;
  bool has_trailing_data;
  const struct block_type *blocks[2]; // Caches type_as_block(), by its `is_array`.
};

struct pointer_maps {
  struct type_db *db;
  GHashTable *by_type;
};

void pointer_maps_open(struct pointer_maps *maps, struct type_db *db);
void pointer_maps_close(struct pointer_maps *maps);

// The result lasts until pointer_maps_close().
struct pointer_map *pointer_map_of(struct pointer_maps *maps, const struct type *type);

// Whether `outer` has an `inner` at this offset: itself, or a base, member or element at any depth.
bool type_has_at(const struct type *outer, uint64_t offset, const struct type *inner);
