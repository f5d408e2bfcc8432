// Pointers from outside the slab heap. The next allocator may have made them: a library can reach
// it through a name that we do not take over.
#pragma once

#include "base/compiler.h"

// Ends the process with a report if no allocator can have made this pointer. Otherwise marks the
// profile, since the block was not counted.
void mp_require_foreign_block(const void *pointer, struct mp_caller caller);

__attribute__((noreturn)) void mp_die_of_wild_pointer(const void *pointer, struct mp_caller caller);
