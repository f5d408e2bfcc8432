// Finds blocks with equal contents, by a table of 64-bit hashes.
//
// Only what the program means by a block is compared: a container's elements, a C string's text and
// an object's fields. A block of zeros is never a duplicate, since it cannot be told from one that
// was never written. Nor is a block that points to others.
//
// Invariant: the table takes at most 64 bytes for each distinct block, in the scan's spill space.
#pragma once

#include "waste/examined_block.h"

// It starts as zeros, but for the space of `places`.
struct duplicates {
  struct spill_array places;
  size_t count;
};

enum copy_kind {
  NOT_COMPARED,
  FIRST_COPY,
  COPY_IN_GROUP,       // An earlier block of the same group has its contents.
  COPY_OF_OTHER_GROUP, // Only one of another group has. `*other` names that group.
};

// Compares the block with all earlier ones. A group is an interned name, or NULL.
enum copy_kind duplicates_add(struct duplicates *duplicates, struct content_reader *reader,
                              const struct examined_block *block, const char *group,
                              const char **other);
