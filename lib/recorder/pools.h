// Records the blocks that a program reports from its own pools, through <memprof/pool.h>. Pools of
// one name share their heap totals.
//
// Invariant: nothing that the program reports is trusted, and no reported address is read.
// Ordering:  a lock for each name guards its totals and blocks, so its figures are exact. A signal
//            handler that interrupts any pool call records nothing. A name is published by the
//            release store of the count of names.
// Context:   the functions that record call mp_thread_enter() themselves.
#pragma once

#include "base/compiler.h"
#include "blocks/store.h"

#include <memprof/pool.h>

// Records that `old` is freed, and then that `block` is allocated. Either may be NULL.
void mp_pool_replace(struct memprof_pool *pool, const void *old, const void *block, size_t size,
                     struct mp_caller caller);
// Records that all blocks of the pool are freed.
void mp_pool_clear(struct memprof_pool *pool);

void mp_pools_for_each_live(mp_block_visitor *visit, void *context);

// Call in a forked child, whose pools start empty.
void mp_pools_after_fork(void);
