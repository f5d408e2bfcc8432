// The linked runtime's allocator and block store.
//
// A slab is a span of equal blocks that one thread cache owns. Records lie beside it and carry the
// free list, so nothing is ever stored in a block. A block too large for a slab is a span itself.
//
// Invariant: only the owner touches a slab's free list. Other threads gather the blocks that they
//            free and hand them over in batches; until the owner collects, these count as used.
// Ordering:  the exchange that adds a batch to an inbox releases to the one that empties it.
//            `parked` passes a cache between threads: release to park, acquire to claim.
#pragma once

#include "blocks/size_classes.h"
#include "blocks/spans.h"

struct mp_heap_bin {
  struct mp_span *current;
  struct mp_span *partial; // Other slabs with free blocks, in the order that they got one.
  uint64_t allocations;
};

struct mp_heap_outbox {
  struct mp_heap_cache *owner;
  struct mp_record *first, *last;
  size_t weight;
};

enum { MP_HEAP_OUTBOXES = 8 };

struct mp_heap_cache {
  struct mp_heap_bin bins[MP_SIZE_CLASSES];
  struct mp_heap_outbox outboxes[MP_HEAP_OUTBOXES];
  uint64_t large_allocations;
  uint64_t resizing_debt; // For mp_reallocate().
  struct mp_record *inbox __attribute__((aligned(MP_CACHE_LINE)));
  bool parked;
};

// A block with its bookkeeping. `address` is 0 where there is no block.
struct mp_heap_block {
  uintptr_t address;
  struct mp_record *record;
  struct mp_span *span;
};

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

// Any size from 1 and any power of two. `cache` may be NULL, at the price of a span for the block.
struct mp_heap_block mp_heap_allocate(struct mp_heap_cache *cache, size_t size, size_t alignment);

// Lets a live block hold `size` bytes where it is, if that is possible and not wasteful.
bool mp_heap_resize(struct mp_heap_block block, size_t size);

// The block that starts at `address`, which the heap holds. It may be live or free.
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

void mp_heap_release_elsewhere(struct mp_heap_cache *cache, struct mp_span *span,
                               struct mp_record *record);
void mp_heap_refile(struct mp_heap_cache *cache, struct mp_span *slab);

MP_INLINE void mp_heap_release_own(struct mp_heap_cache *cache, struct mp_span *slab,
                                   struct mp_record *record) {
  MP_STORE(record->next_free, slab->free_records);
  slab->free_records = record;
  if (MP_UNLIKELY((!--slab->used && cache->bins[slab->size_class].current != slab) ||
                  slab->is_full))
    mp_heap_refile(cache, slab);
}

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

// Gives up every empty slab of the cache.
void mp_heap_trim(struct mp_heap_cache *cache);

// See mp_cache_sharing.
bool mp_heap_resume(void *cache);
void mp_heap_park(void *cache, bool for_long);
void mp_heap_tidy(void *cache);
