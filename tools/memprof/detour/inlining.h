// Detects whether the compiler has inlined an allocator's functions into the program's own code. A
// detour cannot catch such calls, so the profile would be incomplete.
//
// Terms:     detour: a jump patched over the start of a function (protocol/detour_plan.h).
#pragma once

#include "detour/code.h"

// `entries` has the allocator's public functions, as struct function. `starts` is from
// function_starts(), and `code` has the allocator's ranges. `debug` may be NULL.
bool is_inlined_outside(const struct elf_file *file, const struct elf_file *debug,
                        const GArray *entries, const GArray *starts, const GArray *code);
