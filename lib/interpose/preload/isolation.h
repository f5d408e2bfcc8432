// Gives a small watched block (recorder/watches.h) pages of its own, so that its neighbours'
// accesses do not count as its own.
//
// The new block comes from the program's allocator, as a page-aligned request. So the allocator
// handles it in realloc(), free() and every call that we do not see, also after fork or detaching.
// Only its size class differs, which has two consequences:
//
// - A sized release would put it in the wrong class of jemalloc or tcmalloc. The preload runtime
//   drops the size for every page-aligned block. The attached one cannot once it has detached, and
//   so refuses those allocators.
// - Its usable size is larger. The preload runtime reports the usual one. The attached one leaves
// it,
//   since the answer must not change on detaching.
//
// Context:   outside mp_thread_enter(), since it calls the allocator.
#pragma once

#include "interpose/own_functions.h"
#include "recorder/watches.h"

struct link_map;

// Starts the watches, or refuses them. `library` is the process's one allocator, or NULL if there
// are several or it is built in. Call it before the library's symbols are rebound.
void mp_isolation_start(const struct link_map *library, bool is_glibc);

// Replaces a new block by an isolated one with the same first `filled` bytes, and completes
// `request`. Returns the block to use, which is the old one if memory has run out.
void *mp_isolate(void *block, size_t size, size_t filled, struct mp_watch_request *request);

// Whether the block that this call returns may be replaced.
bool mp_isolation_allows(const struct mp_own_call *call);

// The same for a plain request to the detoured function with this trampoline.
bool mp_isolation_covers(size_t trampoline);

// False if the block is certainly not isolated.
MP_INLINE bool mp_may_be_isolated(const void *block) {
  return MP_UNLIKELY(mp_watches_are_on) && block && !((uintptr_t)block % MP_SMALLEST_PAGE_SIZE);
}

// Passes on a call that releases or measures a block that may be isolated.
size_t mp_isolation_pass_on(const struct mp_own_call *call);
