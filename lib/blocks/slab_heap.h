// The slab heap: the linked runtime's allocator, which is also its block store.
//
// A slab is a span (see spans.h) of equal blocks, owned by one thread's cache. The blocks' records
// lie in a separate table and also form the free list, so nothing is ever stored inside a block. A
// block that is too large for a slab gets a span of its own.
//
// A thread that frees another cache's block puts it in an outbox, and later sends the whole batch
// to the owner's inbox. A cache that no thread is using is parked.
//
// Terms:     live-block scan: the pass over unfreed blocks at a dump (recorder/live_block_scan.h).
// Invariant: only the owner touches a slab's free list. Blocks freed by other threads count as used
//            until the owner collects its inbox.
// Ordering:  the exchange that adds a batch to an inbox releases to the one that empties it.
//            `parked` passes a cache between threads: release to park, acquire to claim.
#pragma once

#include "blocks/size_classes.h"
#include "blocks/spans.h"

// One cache's slabs of one size class.
struct mp_heap_bin {
  struct mp_span *current; // The slab from which this size class allocates.
  struct mp_span *partial; // Other slabs with free blocks, oldest first.
  uint64_t allocations;
};

// Freed blocks that are waiting to be sent to the cache that owns them.
struct mp_heap_outbox {
  struct mp_heap_cache *owner;
  struct mp_record *first, *last;
  // Grows with the blocks' number and size, and decides when to send.
  size_t weight;
};

enum { MP_HEAP_OUTBOXES = 8 };

struct mp_heap_cache {
  struct mp_heap_bin bins[MP_SIZE_CLASSES];
  struct mp_heap_outbox outboxes[MP_HEAP_OUTBOXES];
  uint64_t large_allocations;
  uint64_t resize_counting_cost; // Limits the adding up of counters in mp_reallocate().
  struct mp_record *inbox __attribute__((aligned(MP_CACHE_LINE)));
  bool parked;
};

// A block with its bookkeeping. `address` is 0 where there is no block.
struct mp_heap_block {
  uintptr_t address;
  struct mp_record *record;
  struct mp_span *span;
};

// A block's index is found by multiplying by a fixed-point reciprocal, which is faster than
// dividing.
enum { MP_RECIPROCAL_BITS = 40 };

MP_INLINE bool mp_heap_holds(const volatile void *address) {
  return mp_range_holds(mp_heap_layout.blocks, mp_address_of(address));
}

// Makes the bin's current slab one with a free block, and returns it. NULL when out of memory.
struct mp_span *mp_heap_refill(struct mp_heap_cache *cache, size_t size_class);

// `size` is from 1 to MP_SLAB_BLOCK_MAX. The caller publishes the record.
MP_INLINE struct mp_heap_block mp_heap_allocate_small(struct mp_heap_cache *cache, size_t size) {
  size_t size_class = mp_size_class_of(size, mp_heap_layout.step_bits);
  struct mp_heap_bin *bin = &cache->bins[size_class];
  struct mp_span *slab = bin->current;
  if (MP_UNLIKELY(!slab || !slab->free_records) && !(slab = mp_heap_refill(cache, size_class)))
    return (struct mp_heap_block){0, NULL, NULL};
  struct mp_record *record = slab->free_records;
  slab->free_records = record->next_free;
  __builtin_prefetch(slab->free_records, 1);
  slab->used++;
  bin->allocations++;
  return (struct mp_heap_block){slab->start + (size_t)(record - slab->records) * slab->block_size,
                                record, slab};
}

// `size` is at least 1, and `alignment` a power of two. If `cache` is NULL, the block gets a whole
// span.
struct mp_heap_block mp_heap_allocate(struct mp_heap_cache *cache, size_t size, size_t alignment);

// Resizes a live block in place. Returns false if that is impossible or would waste memory.
bool mp_heap_resize(struct mp_heap_block block, size_t size);

// The block, live or free, that starts at `address`. Requires mp_heap_holds(address).
MP_INLINE struct mp_heap_block mp_heap_block_at(uintptr_t address) {
  address = mp_untagged(address);
  struct mp_span *span = mp_unit_of(address);
  span -= span->lead;
  size_t offset = address - span->start, index = offset * span->reciprocal >> MP_RECIPROCAL_BITS;
  if (MP_UNLIKELY(index >= span->capacity || index * span->block_size != offset))
    return (struct mp_heap_block){0, NULL, NULL};
  return (struct mp_heap_block){address, span->records + index, span};
}

// Returns false if the block is free. Leaves the access counts out.
MP_INLINE bool mp_heap_read(struct mp_heap_block block, struct mp_live_block *live) {
  bool is_live = mp_record_read(block.record, live);
  if (MP_UNLIKELY(live->size == MP_RECORD_SIZE_MAX))
    live->size = block.span->large_size;
  return is_live;
}

// The live block whose requested bytes include `address`, which may be anything.
struct mp_heap_block mp_heap_block_around(uintptr_t address, struct mp_live_block *live);

// Frees a large block, or a block in another cache's slab.
void mp_heap_release_elsewhere(struct mp_heap_cache *cache, struct mp_span *span,
                               struct mp_record *record);
// Moves a slab between lists after it has stopped being full, or has become empty.
void mp_heap_refile(struct mp_heap_cache *cache, struct mp_span *slab);

// Puts a block back on the free list of a slab that `cache` owns.
MP_INLINE void mp_heap_release_own(struct mp_heap_cache *cache, struct mp_span *slab,
                                   struct mp_record *record) {
  MP_STORE(record->next_free, slab->free_records);
  slab->free_records = record;
  if (MP_UNLIKELY((!--slab->used && cache->bins[slab->size_class].current != slab) ||
                  slab->is_full))
    mp_heap_refile(cache, slab);
}

// Marks the block's record as free, which hides the block from the live-block scan.
MP_INLINE void mp_heap_unpublish(struct mp_heap_block block) {
  MP_STORE(block.record->key_and_size, 0);
}

// Frees an unpublished block whose counters are zero. `cache` may be NULL.
MP_INLINE void mp_heap_release(struct mp_heap_cache *cache, struct mp_heap_block block) {
  if (MP_LIKELY(cache && block.span->owner == cache))
    mp_heap_release_own(cache, block.span, block.record);
  else
    mp_heap_release_elsewhere(cache, block.span, block.record);
}

// Whether all the blocks of a span that is in use are from before a fork.
bool mp_heap_is_inherited(const struct mp_span *span);

// Releases every empty slab of the cache.
void mp_heap_trim(struct mp_heap_cache *cache);

// These implement mp_cache_sharing in store.h.
bool mp_heap_resume(void *cache);
void mp_heap_park(void *cache, bool thread_has_ended);
void mp_heap_tidy(void *cache);
