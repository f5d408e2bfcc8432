// Names the C++ class of an object from its vtable pointer, by the Itanium C++ ABI. The two words
// before a vtable's first function are the offset to the top of the object and the address of the
// class's type_info (RTTI), which has the name even in a stripped program. Without RTTI, the name
// comes from the vtable's symbol.
//
// Invariant: a name comes from a module's read-only memory or its symbols, and never from a block.
//            The image is untrusted.
// Limits:    65,535 classes. Further ones have no name.
#pragma once

#include "image/stored.h"

struct type_finder;

struct type_finder *type_finder_new(const struct stored_image *stored);
void type_finder_free(struct type_finder *finder);

// Returns the number of the class whose objects begin with `word`, counted from 1, or 0 if there is
// none. Copies of a vtable in several modules give the same number.
uint32_t type_finder_find(struct type_finder *finder, uint64_t word);

// The class's mangled name, as std::type_info::name() gives it. It is interned.
const char *type_finder_name(const struct type_finder *finder, uint32_t type);
