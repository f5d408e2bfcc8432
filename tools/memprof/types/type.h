// A C or C++ type, as the DWARF of a program defines it. types/type_db.h makes them.
//
// Invariant: typedefs, const, volatile and _Atomic are looked through. A struct, class or union is
//            one `struct type` for all units and modules, and two with one name but different
//            members are two. Compare other kinds with types_are_same().
//            The DWARF is untrusted. Still, members and array elements never form a cycle and nest
//            at most TYPE_DEPTH_LIMIT deep, and each lies within its type's size. A walk of all
//            nested members can be exponential in that depth, so it needs a limit of its own.
// Ownership: the type_db owns its types. Texts are interned.
// Threads:   one at a time for each type_db, since the functions here read DWARF on demand.
#pragma once

#include "profile/block_types.h"

enum { TYPE_DEPTH_LIMIT = 64 };

enum type_kind {
  TYPE_INTEGER,   // Also bool, an enum and a pointer to a member.
  TYPE_CHARACTER, // char, signed char, unsigned char and std::byte, which may stand for any bytes.
  TYPE_FLOAT,
  TYPE_POINTER, // Also a reference.
  TYPE_ARRAY,
  TYPE_STRUCT, // Also a class.
  TYPE_UNION,
  TYPE_FUNCTION,
};

// The C++ standard library that defines a type.
enum type_library { LIBRARY_NONE, LIBRARY_LIBSTDCXX, LIBRARY_LIBCXX };

// A non-static data member, or a base class that is not virtual.
struct field {
  const char *name;        // NULL for a base class, and for an anonymous struct or union.
  const struct type *type; // Never NULL.
  uint64_t offset;         // In bytes. For a bit-field, of the byte with its first bit.
  uint32_t alignment;      // The type's, or what alignas() asks for.
  uint8_t first_bit;       // Of a bit-field, within the byte at `offset`.
  uint8_t bit_size;        // 0 unless it is a bit-field.
  bool is_base, is_vtable_pointer;
};

struct type {
  enum type_kind kind;
  // As people write it, and the same from each compiler and library: "std::vector<Point>".
  const char *name;
  // Of a struct or union: `name` without any template arguments, such as "std::vector",
  // "std::__detail::_Hash_node" or "std::_Vector_base::_Vector_impl". Otherwise `name`.
  const char *template_name;
  enum type_library library;
  uint64_t size; // 0 if it is unknown, and for an array without a length.
  uint32_t alignment;
  // The members are unknown. That holds for a declaration whose definition is missing or ambiguous,
  // and then `size` is 0. It always holds for std::basic_string with the standard allocator, which
  // clang leaves a declaration. That has its size, and its insides follow from `library`.
  bool is_opaque;
  bool is_pointer_free;  // Known to hold no pointer, not even to a vtable.
  bool is_polymorphic;   // It has a vtable pointer, of its own or in a base.
  bool has_virtual_base; // The members of such a base are not in `fields`.
  // Its last member is, or ends in, an array of no length or of length 0 or 1.
  bool has_flexible_array;
  const struct type *element; // Of an array. An array of two dimensions is an array of arrays.
  uint64_t count;             // Of an array's elements; 0 if it has no length.
  const struct field *fields; // By rising offset.
  uint32_t field_count;
};

#define FOR_EACH_FIELD(each, type)                                                                 \
  for (const struct field *each = (type)->fields;                                                  \
       (each) && (each) < (type)->fields + (type)->field_count; (each)++)

// What a pointer points to, with a declaration resolved. NULL for void, and for other kinds.
const struct type *type_target(const struct type *pointer);

// A class template's type argument, counted from 0 with packs expanded. NULL if there is none at
// that place, or it is a value or void.
const struct type *type_argument(const struct type *type, unsigned index);

// A typedef or class that is declared inside `type`, such as "value_type". Compilers leave out
// those that the unit does not use, and then the result is NULL.
const struct type *type_nested(const struct type *type, const char *name);

// Finds a member by name, in the type itself, its bases and its anonymous members. Adds its offset
// within `type` to `*offset`. Returns NULL if there is none.
const struct field *type_find_field(const struct type *type, const char *name, uint64_t *offset);

// The type of a pointer to `target`.
const struct type *type_pointer_to(const struct type *target);

bool types_are_same(const struct type *first, const struct type *second);

// Whether `inner` is `outer`, or a base, member or element at its offset 0, at any depth.
bool type_begins_with(const struct type *outer, const struct type *inner);

// The type as a profile carries it. The result is cached, and outlives the type_db.
const struct type_layout *type_layout(const struct type *type);

// The type of a block with one `type`, or with an array of them. A standard container's node or
// buckets, or the block of a std::make_shared, gets that form and its element type instead. Without
// the node's own type at hand, call block_type_of() with the element's layout.
const struct block_type *type_as_block(const struct type *type, bool is_array);

// type_as_block() for a type of which only the name is known, as type_spelling() gives it.
const struct block_type *name_as_block(const char *name, bool is_array);
