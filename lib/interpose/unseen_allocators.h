// Detects that a program may get blocks which the runtime does not see, and marks the profile so
// that `memprof check` does not pass it. The cases are:
//
// - The program refers to, or looks up, an allocator library's function that we do not know.
// - It reaches the malloc of glibc or of a second allocator, while another allocator serves ours.
// - It loads a library by dlmopen(), which brings its own copy of libc.
// - An allocator that we do not record, such as one from dlopen(), maps memory.
//
// Invariant: none of this changes what a call does.
#pragma once

#include "protocol/detour_plan.h"

// Call after mp_own_functions_start(). Later calls do nothing. `from_tool` is the detour plan
// (protocol/detour_plan.h), which must stay valid.
void mp_unseen_allocators_start(const struct mp_detour_plan *from_tool);

// Call when the code at `caller`, outside any allocator that we record, has mapped anonymous
// memory.
void mp_unseen_allocators_check_mapper(uintptr_t caller);
