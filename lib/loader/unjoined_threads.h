// Finds the threads that have ended and that nobody has joined, whose stacks glibc cannot reuse.
//
// It reads glibc's lists of threads as a debugger does, by the offsets published for libthread_db.
//
// Context: takes no lock, and asks the kernel before each read, since a list may be changing.
#pragma once

#include "base/compiler.h"

// Both return false if the list cannot be read. `thread` is its thread pointer.
bool mp_for_each_unjoined_thread(void (*visit)(void *context, uintptr_t thread), void *context);
bool mp_count_unjoined_threads(uint64_t *count);
