// Counts the threads that have ended and that nobody has joined, whose stacks glibc cannot reuse.
//
// It reads glibc's lists of threads as a debugger does, by the offsets published for libthread_db.
//
// Context: takes no lock, and asks the kernel before each read, since a list may be changing.
#pragma once

#include "common/compiler.h"

// Returns false if the number cannot be had.
bool mp_count_unjoined_threads(uint64_t *count);
