// The functions that operator new and operator delete call. The linked and the preload runtime each
// define them.
//
// The C++ archive is linked separately from the runtime, so these names are reserved ones and stay
// global, though hidden.
//
// Terms:     preload runtime: the one that LD_PRELOAD loads.
#pragma once

#include "base/compiler.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

// Both return NULL on failure.
void *__memprof_new(size_t size, struct mp_caller caller);
void *__memprof_new_aligned(size_t size, size_t alignment, struct mp_caller caller);

void __memprof_delete(void *block);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
