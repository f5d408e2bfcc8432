// Classifies the functions of known allocators by name, and defines the terms that the table in
// allocator_functions.def uses.
//
// Invariant: an allocator's function that is neither in the table nor listed as harmless is assumed
//            to allocate or free blocks unseen. So a missing name can make `memprof check` reject a
//            good profile, but can never make it pass a bad one.
#pragma once

#include "hints/new_forms.h"

#include <stdbool.h>

enum mp_allocator_function {
#define OWN(name, ...) MP_FUNCTION_##name,
#include "protocol/allocator_functions.def"
  MP_FUNCTION_COUNT
};

// What a function does. "Own" refers to an allocator's own functions, such as mallocx().
enum mp_own_action {
  MP_OWN_ALLOCATE,
  MP_OWN_ALLOCATE_INTO, // As posix_memalign().
  MP_OWN_COPY_TEXT,     // The size is the most characters to copy.
  MP_OWN_RESIZE,
  MP_OWN_EXPAND, // As xallocx(): resizes in place, and returns the usable size.
  MP_OWN_RELEASE,
  MP_OWN_MEASURE, // As malloc_usable_size().
  MP_OWN_DESTROY_HEAP,
  MP_OWN_TRIM_TBB, // Touches no block, but crashes unless oneTBB has allocated before.
};

enum mp_own_trait {
  MP_OWN_ZEROED = 1 << 0,   // The new bytes are zeroed.
  MP_OWN_SPECIAL = 1 << 1,  // It asks for what only that allocator can give, such as a heap.
  MP_OWN_IN_PLACE = 1 << 2, // A resize must not move the block.
  // Resizing to 0 bytes frees the block.
  MP_OWN_EMPTY_FREES = 1 << 3,
  // A failed resize frees the block.
  MP_OWN_FAILURE_FREES = 1 << 4,
  MP_OWN_STORES_SIZES = 1 << 5, // Its last arguments may point to the old and the new usable size.
};

// Whether the function is in allocator_functions.def.
bool mp_is_known_function(const char *name);

// Whether the function is known neither to allocate nor to free the program's blocks.
bool mp_is_harmless_function(const char *name);

// Code that defines one of these names contains an allocator, whether or not that allocator serves
// malloc. The list ends in NULL.
extern const char *const mp_allocator_signatures[];
