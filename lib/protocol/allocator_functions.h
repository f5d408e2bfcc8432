// What is known of allocators' functions by name, and the terms of allocator_functions.def.
//
// Invariant: a function of an allocator that is neither in that table nor harmless is taken to make
//            or release blocks unseen. So a name that is missing here can make a gate refuse a
//            profile, but never makes it pass one.
#pragma once

#include <stdbool.h>

enum mp_allocator_function {
#define OWN(name, ...) MP_FUNCTION_##name,
#include "protocol/allocator_functions.def"
  MP_FUNCTION_COUNT
};

enum mp_own_action {
  MP_OWN_ALLOCATE,
  MP_OWN_ALLOCATE_INTO, // As posix_memalign().
  MP_OWN_COPY_TEXT,     // The size is the most characters to copy.
  MP_OWN_RESIZE,
  MP_OWN_STRETCH, // In place, and returns the usable size.
  MP_OWN_RELEASE,
  MP_OWN_MEASURE,
  MP_OWN_DESTROY_HEAP,
  MP_OWN_TRIM_TBB, // It touches no block, but crashes unless oneTBB has made one before.
};

enum mp_own_trait {
  MP_OWN_ZEROED = 1 << 0,
  MP_OWN_SPECIAL = 1 << 1, // It asks for what only that allocator can give, such as a heap.
  MP_OWN_IN_PLACE = 1 << 2,
  MP_OWN_EMPTY_FREES = 1 << 3,
  MP_OWN_FAILURE_FREES = 1 << 4,
  MP_OWN_STORES_SIZES = 1 << 5, // Its last arguments may point to the old and the new usable size.
};

// Whether it is in the table.
bool mp_is_known_function(const char *name);

// Whether the function is known neither to make nor to release a block of the program's.
bool mp_is_harmless_function(const char *name);

// Code that defines one of these has an allocator, whether or not it serves malloc. Ends in NULL.
extern const char *const mp_allocator_signatures[];
