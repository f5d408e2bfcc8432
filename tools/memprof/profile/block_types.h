// The types of blocks, as a profile carries them. A *block type* is an element type and a form,
// such as one Point, an array of them, or a list node that holds one. A *layout* describes the
// element type by names and offsets alone, so reports need no binary.
//
// Invariant: layouts and block types are interned and never freed, so equal ones are equal
//            pointers. Two types with one name and different fields stay apart. Every text is
//            printable and interned (support/text.h).
// Threads:   thread-safe.
#pragma once

#include <glib.h>
#include <memprof/type_format.h>
#include <stdbool.h>

// A data member. The members of base classes are listed as the type's own.
struct layout_field {
  const char *name, *type_name;
  uint64_t bit_offset, bit_size;
  uint64_t alignment; // In bytes.
  uint64_t flags;     // MEMPROF_FIELD_* bits.
};

struct type_layout {
  const char *name;         // As people write it.
  uint64_t size, alignment; // Both are 0 if only the name is known.
  uint64_t flags;           // MEMPROF_LAYOUT_* bits.
  uint64_t field_count;
  const struct layout_field *fields; // By rising offset.
};

struct block_type {
  const struct type_layout *element; // NULL only for hash buckets.
  enum memprof_type_form form;
  uint64_t offset;  // Of the element within a node or a shared object's block; 0 if unknown.
  const char *name; // Such as "Point", "Point[]" or "list node of Point".
};

// Returns the interned copy. The texts in `layout` may hold any bytes.
const struct type_layout *layout_intern(const struct type_layout *layout);

// The layout of a type of which only the name is known.
const struct type_layout *layout_of_name(const char *name);

// Returns the interned block type, or NULL if the form needs an element and has none.
const struct block_type *block_type_of(enum memprof_type_form form,
                                       const struct type_layout *element, uint64_t offset);

// Combines two answers for the same blocks. Returns the one that says more, or NULL if they
// contradict each other or either is NULL. An object and an array of it give the array.
const struct block_type *block_types_agree(const struct block_type *first,
                                           const struct block_type *second);

// Whether a pattern matches the type's name or its element's, or the end of that after a ::. * and
// ? are wildcards, but stars after a space are a pointer's, as in "Point *". NULL is "(unknown)".
bool block_type_matches(const struct block_type *type, const char *pattern);

// The name, or "(unknown)" for NULL.
const char *block_type_name(const struct block_type *type);

// The first field that overlaps the byte at `offset`, or NULL.
const struct layout_field *layout_field_at(const struct type_layout *layout, uint64_t offset);
