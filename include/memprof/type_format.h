// The types in a profile's extension. docs/reference/file-format.md gives the meaning of every
// byte, and extension_format.h the rules by which the format grows.
//
// A *type table* is the contents of one chunk. Other chunks refer to its types by number, counted
// from 1, with 0 for an unknown type. It has four sections, each preceded by its size in bytes and
// padded to a multiple of 8: zero-terminated texts, numbered from 1, and then tables of
// memprof_field, memprof_layout and memprof_type.
#ifndef MEMPROF_TYPE_FORMAT_H
#define MEMPROF_TYPE_FORMAT_H

#include <stdint.h>

// How a block holds its element type.
enum memprof_type_form {
  MEMPROF_FORM_OBJECT,    // One object, with its flexible array member if it has one.
  MEMPROF_FORM_ARRAY,     // Also the storage of a vector or deque, and of a string as char[].
  MEMPROF_FORM_LIST_NODE, // Of a std::list or std::forward_list.
  MEMPROF_FORM_TREE_NODE, // Of a std::set or std::map. A map's element is std::pair<const K, V>.
  MEMPROF_FORM_HASH_NODE, // Of an unordered container.
  MEMPROF_FORM_BUCKETS,   // The bucket array of an unordered container. It has no element type.
  MEMPROF_FORM_SHARED,    // An object behind its reference counts, from std::make_shared.
  MEMPROF_FORM_COUNT
};

// Bits of memprof_field.flags.
enum {
  MEMPROF_FIELD_BITS = 1 << 0,      // A bit-field.
  MEMPROF_FIELD_INHERITED = 1 << 1, // A member of a base class.
  MEMPROF_FIELD_VTABLE = 1 << 2,    // A vtable pointer.
  MEMPROF_FIELD_FLEXIBLE = 1 << 3,  // An array at the end that may reach beyond the type's size.
};

struct memprof_field {
  uint64_t name, type_name; // Numbers of texts.
  uint64_t bit_offset, bit_size;
  uint64_t alignment;
  uint64_t flags;
};

// Bits of memprof_layout.flags.
enum {
  MEMPROF_LAYOUT_UNION = 1 << 0,
  // Some members are not listed, or their size is unknown, so a gap need not be a hole.
  MEMPROF_LAYOUT_PARTIAL = 1 << 1,
  MEMPROF_LAYOUT_LIBRARY = 1 << 2, // The C++ standard library defines the type.
};

struct memprof_layout {
  uint64_t name;            // The number of a text.
  uint64_t size, alignment; // Zeros if only the name is known.
  uint64_t flags;
  uint64_t field_count; // Its fields follow those of the layout before it.
};

struct memprof_type {
  uint64_t form;    // A memprof_type_form.
  uint64_t element; // The number of a layout, counted from 1, or 0.
  uint64_t offset;  // Of the element in the block; 0 if it is unknown.
};

// Bits of memprof_frame_type.flags.
enum {
  // The function returns the pointer, so its caller may know the type too.
  MEMPROF_FRAME_RETURNS = 1 << 0,
  // The function also keeps the pointer or one into the block, as an arena does.
  MEMPROF_FRAME_KEEPS = 1 << 1,
  // The type is that of a standard allocator, and holds for blocks of any size.
  MEMPROF_FRAME_ALLOCATOR = 1 << 2,
  // The code treats the block as one object, so a larger block is no array of the type.
  MEMPROF_FRAME_SINGLE = 1 << 3,
  MEMPROF_FRAME_CONFLICT = 1 << 4, // The code gives the block two different types.
  // The function returns a pointer into the block, as one does that puts a header before it.
  MEMPROF_FRAME_OFFSET = 1 << 5,
  MEMPROF_FRAME_FILLED = 1 << 6, // MEMPROF_FRAME_SINGLE, because the code is seen to write so.
};

// What the code at a frame says of the block that its call returns.
struct memprof_frame_type {
  uint64_t segment, address; // As in memprof_name.
  uint64_t type;             // A number in MEMPROF_CHUNK_FRAME_TYPE_TABLE, or 0.
  uint64_t flags;
};

#endif
