// Records the calls to a jemalloc that was inlined into its callers, where a detour cannot catch
// them.
//
// jemalloc 5 has hooks of its own, and takes its slow paths, which call them, while any are
// installed. A call that has already passed through a detour is not recorded again.
//
// Terms:     detour: a jump patched over the start of a function (protocol/detour_plan.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
// Context:   installing and removing call the allocator, so libc must be initialised.
#pragma once

#include <stdbool.h>

// Does nothing unless the detour plan asks for it. A failure is noted in the ledger.
void mp_jemalloc_hooks_install(void);
void mp_jemalloc_hooks_remove(void);

bool mp_jemalloc_hooks_are_installed(void);
