// For a jemalloc that the linker has inlined into its callers, where no jump can catch a call.
//
// jemalloc 5 calls hooks of its own from its slow paths, and takes those while it has any. A call
// that has been diverted on its way there is not recorded again.
//
// Context: both call the allocator, which libc must be ready for.
#pragma once

#include <stdbool.h>

// Does nothing unless the plan asks for it. A failure is noted in the ledger.
void mp_jemalloc_hooks_install(void);
void mp_jemalloc_hooks_remove(void);

bool mp_jemalloc_hooks_are_installed(void);
