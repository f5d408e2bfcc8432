// Records the blocks that a program reports from pools of its own. Pools of one name share a book.
//
// Invariant: nothing that the program reports is trusted, and no reported address is read.
// Ordering:  a lock for each name guards its book and blocks, so its figures are exact. A signal
//            handler that interrupts the holder of any records nothing. A name is published by the
//            releasing store of the count.
// Context:   outside the recorder.
#pragma once

#include "base/compiler.h"
#include "blocks/store.h"

#include <memprof/pool.h>

// Either address may be NULL: `old` is released, and then `block` is allocated.
void mp_pool_replace(struct memprof_pool *pool, const void *old, const void *block, size_t size,
                     struct mp_caller caller);
void mp_pool_clear(struct memprof_pool *pool);

void mp_pools_for_each_live(mp_block_visitor *visit, void *context);

// A child's pools start empty.
void mp_pools_after_fork(void);
