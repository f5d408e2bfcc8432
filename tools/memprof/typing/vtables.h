// Finds the C++ class of an object from its vtable pointer, by the Itanium C++ ABI. The two words
// before a vtable's first function are the offset to the top of the object and the address of the
// class's type_info (RTTI), which has the name even in a stripped program. Without RTTI, the name
// comes from the vtable's symbol.
//
// Invariant: a name comes from a module's read-only memory or its symbols, and never from a block.
//            The image is untrusted.
// Limits:    65,535 classes. Further ones have no name.
#pragma once

#include "typing/modules.h"

struct dynamic_class {
  const struct block_type *block; // Of a block with one such object.
  // The class, or for a block from std::make_shared the object in it. NULL without its DWARF.
  const struct type *type;
  bool is_libcxx; // For a block from std::make_shared.
  uint64_t size;  // Of the block, by typing/class_size.h. 0 if that is unknown, or `type` is known.
};

struct vtables *vtables_new(const struct typer *typer, const struct process_image *image);
void vtables_free(struct vtables *vtables);

// Returns the class whose objects begin with `word`, or NULL if there is none. Copies of a vtable
// in several modules give the same result.
const struct dynamic_class *vtables_find(struct vtables *vtables, uint64_t word);

// Whether `word` points into a module's read-only data, as any vtable pointer does.
bool vtables_may_have(const struct vtables *vtables, uint64_t word);
