// Notices the ways in which a program can get blocks that the runtime does not see, and marks the
// profile so that no gate passes on it:
//
// - It refers to, or looks up, a function of an allocator library that we know nothing of.
// - It gets at the malloc of glibc or of a second allocator, while another allocator serves ours.
// - It loads a library by dlmopen(), which brings its own copy of libc.
// - An allocator that we do not follow, such as one from dlopen(), takes memory from the kernel.
//
// Invariant: none of this changes what a call does.
#pragma once

#include "protocol/detour_plan.h"

// At start-up, after mp_own_functions_start(). Does nothing after the first time. The plan must
// stay.
void mp_unseen_allocators_start(const struct mp_detour_plan *from_tool);

// The code at `caller`, which is of no allocator that we follow, has mapped anonymous memory.
void mp_unseen_allocators_check_mapper(uintptr_t caller);
