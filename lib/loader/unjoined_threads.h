// Finds threads that have ended but were never joined. glibc cannot reuse their stacks.
//
// It reads glibc's lists of threads as a debugger does, by the offsets published for libthread_db.
//
// Context: takes no lock, and asks the kernel before each read, since a list may be changing.
#pragma once

#include "base/compiler.h"

// Calls `visit` with each such thread's thread pointer. Returns false if the list is unreadable.
bool mp_for_each_unjoined_thread(void (*visit)(void *context, uintptr_t thread), void *context);
// Returns false if the list is unreadable.
bool mp_count_unjoined_threads(uint64_t *count);
