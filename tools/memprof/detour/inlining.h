// Tells whether the compiler has copied an allocator's functions into the program's own code, where
// no jump can catch a call.
#pragma once

#include "detour/code.h"

// `entries` are of struct function. `code` has the allocator's ranges. `debug` may be NULL.
bool is_inlined_outside(const struct elf_file *file, const struct elf_file *debug,
                        const GArray *entries, const GArray *starts, const GArray *code);
