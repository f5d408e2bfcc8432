// Calls the malloc and free hooks that a program installs through the sanitizer interface.
//
// Ordering:  a pair of hooks is stored before the count is raised with release. Callers acquire the
//            count.
#pragma once

#include "base/compiler.h"

// Whether the program has any hooks.
MP_SHARED bool mp_hooks_active;

void mp_hooks_start(void);
void mp_hooks_after_malloc(const void *block, size_t size);

// Returns false if the program wants the block kept.
bool mp_hooks_before_free(const void *block);
