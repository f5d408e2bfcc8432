// The interface of a block store, which keeps a record for each live block. There are two stores:
// the slab heap and the address table. Allocation and release are inline in each store's own
// header.
#pragma once

#include "blocks/record.h"

typedef void mp_block_visitor(void *context, const struct mp_live_block *block);

typedef void mp_placed_visitor(void *context, uintptr_t address, const struct mp_live_block *block);

// For a store in which other threads touch a thread's cache. A cache is called *parked* while no
// thread uses it.
struct mp_cache_sharing {
  bool (*resume)(void *cache); // Claims a parked cache. Fails while another thread is tidying it.
  void (*park)(void *cache, bool thread_has_ended); // Gives the cache up.
  void (*tidy)(void *cache); // Called about once a millisecond while the thread is active.
};

struct mp_store {
  size_t cache_size; // Bytes of per-thread state. It starts as zeros, and later threads reuse it.
  // In a forked child, it may skip the blocks from before the fork.
  void (*for_each_live)(mp_block_visitor *visit, void *context);
  // Called in the child, where other threads may have vanished in the middle of an operation.
  void (*after_fork)(void);
  const struct mp_cache_sharing *sharing; // May be NULL.
  // Visits by rising address. It omits access counts, and finds no blocks when sampling.
  void (*for_each_in_order)(mp_placed_visitor *visit, void *context);
  // An upper bound on the blocks that for_each_in_order() visits, if no thread is allocating.
  size_t (*most_live)(void);
  // Sets MP_LEAK_IGNORED on the block that contains `address`, if there is one.
  void (*ignore_leak)(uintptr_t address);
};
