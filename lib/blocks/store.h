// What the recorder needs from a block store: the slab heap, or the address table. Allocation and
// release are not here; each store's own header has them inline.
#pragma once

#include "blocks/record.h"

typedef void mp_block_visitor(void *context, const struct mp_live_block *block);

typedef void mp_placed_visitor(void *context, uintptr_t address, const struct mp_live_block *block);

// For a store in which other threads touch a thread's cache.
struct mp_cache_sharing {
  bool (*resume)(void *cache); // Claims a parked cache. Fails while another thread is tidying it.
  void (*park)(void *cache, bool for_long); // `for_long` says that its thread has ended.
  void (*tidy)(void *cache);                // About once a millisecond while the thread is active.
};

struct mp_store {
  size_t cache_size; // Of its state for each thread, which starts as zeros and passes between them.
  void (*for_each_live)(mp_block_visitor *visit, void *context);
  // In the child, where other threads may have vanished in the middle of anything.
  void (*after_fork)(void);
  const struct mp_cache_sharing *sharing; // May be NULL.
  // By rising address. It leaves out the access counts, and sampled blocks.
  void (*for_each_in_order)(mp_placed_visitor *visit, void *context);
  size_t (*most_live)(void);         // That visits no more than this, unless threads go on.
  void (*excuse)(uintptr_t address); // Marks the block around it, if there is one, as MP_EXCUSED.
};
