// Finds the holes in a type's layout, and the order of fields that leaves the fewest.
#pragma once

#include "profile/block_types.h"

// The bytes of the type that no field uses, between fields and after the last. 0 for a union, and
// for a layout that is only partly known.
uint64_t layout_padding(const struct type_layout *layout);

// Returns the smallest size that reordering the type's own fields gives, and sets `*order` to their
// names in that order, interned: "id, price, flag". Inherited fields and the vtable pointer stay
// first, a flexible array stays last, and adjacent bit-fields stay together. If no order is
// smaller, or the standard library defines the type, returns its present size and sets `*order` to
// NULL.
uint64_t layout_reordered_size(const struct type_layout *layout, const char **order);
