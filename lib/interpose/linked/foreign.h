// Handles pointers that are freed but lie outside the slab heap. The next allocator may have made
// them, since a library can reach it through a name that we do not interpose.
#pragma once

#include "base/compiler.h"

// Ends the process with a report if no allocator can have returned this pointer. Otherwise marks
// the profile as incomplete, since the block was not recorded.
void mp_require_foreign_block(const void *pointer, struct mp_caller caller);

__attribute__((noreturn)) void mp_die_of_wild_pointer(const void *pointer, struct mp_caller caller);
