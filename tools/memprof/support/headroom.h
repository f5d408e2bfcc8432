// Finds how much more memory this process can take before the kernel kills something for it.
//
// Context: raw system calls alone, since the scan program (heap/helper) uses it too.
#pragma once

#include "base/compiler.h"

// Returns the least of the machine's available memory and of what is left under the limit of each
// control group (v1 or v2) around this process. The file cache counts as free, since the kernel can
// reclaim it. `root` is put before each path, and is "" except in tests. SIZE_MAX if unknown.
size_t memory_headroom(const char *root);
