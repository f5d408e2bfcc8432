// The program's malloc and free hooks.
//
// Ordering: a pair is stored before the count that covers it, with release; callers acquire that.
#pragma once

#include "base/compiler.h"

// Whether there are any.
MP_SHARED bool mp_hooks_active;

void mp_hooks_start(void);
void mp_hooks_after_malloc(const void *block, size_t size);

// Returns false if the program wants the block kept.
bool mp_hooks_before_free(const void *block);
