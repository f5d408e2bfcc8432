// What the files of this folder keep beside each `struct type`.
#pragma once

#include "types/type_db.h"

struct stored_type {
  struct type type; // First, so that a pointer to it is one to the whole.
  struct type_module *module;
  Dwarf_Die die;   // Its address is NULL for a type that no DIE describes.
  unsigned height; // How deep its members and elements nest.
  bool is_partial; // Some members are missing from `fields`, or have no size.
  // The rest is filled in on demand. For a string, `target` is its character type.
  bool has_target;
  const struct type *target, *pointer;
  const struct type_layout *layout;
};

static inline struct stored_type *stored(const struct type *type) {
  return (struct stored_type *)type;
}

// A new type that the module's type_db owns. It may pass the limit on their number.
struct stored_type *type_db_store(struct type_module *module, struct type type);
