// The heap's address space, handed out in spans of 64 KiB units.
//
// One reserved range holds all blocks. Two tables run parallel to it, so that an address leads to
// its bookkeeping by arithmetic: a descriptor for each unit, and room for the unit's records.
//
// Invariant: only the first unit of a span in use has a state above MP_SPAN_CLEAN. The first and
//            last unit of a free span have its state and length. Free spans next to each other
//            differ in state. Records and counters under a free span are zero.
// Ordering:  one lock guards the free spans. A signal handler that interrupts its holder does
//            without them: it takes fresh address space, and leaks what it releases. A forked
//            child forgets them if the lock was held, so fork() itself takes no lock. A span's
//            `capacity` is stored last, with release, and a scan loads it with acquire.
#pragma once

#include "blocks/store.h"
#include "os/process.h"

enum { MP_UNIT_BITS = 16 };
#define MP_UNIT_SIZE ((size_t)1 << MP_UNIT_BITS)
#define MP_HEAP_CAPACITY ((size_t)1 << mp_min(42, mp_process_address_bits() - 3))

enum mp_span_state {
  MP_SPAN_NONE,
  MP_SPAN_DIRTY, // Free, and may still be backed by memory.
  MP_SPAN_CLEAN, // Free, and reads as zeros.
  MP_SPAN_SLAB,
  MP_SPAN_LARGE, // One block.
};

struct mp_heap_cache;

struct mp_span {
  // Any thread that frees a block reads this cache line, which changes only with the span's use.
  uintptr_t start;
  struct mp_record *records;
  struct mp_heap_cache *owner; // NULL unless it is a slab.
  uint64_t reciprocal;         // Of `block_size`; 0 in a large span.
  uint64_t large_size;
  uint32_t block_size;
  uint32_t capacity; // In blocks; 0 wherever no span in use starts.
  uint32_t units;
  uint32_t lead; // In the later units of a slab: how many come before.
  uint32_t era;  // Of a free span; it is forgotten if this is not the current one.
  uint8_t state;
  uint8_t size_class;

  // Only the owner touches this one, or the holder of the lock while the span is free.
  struct mp_record *free_records __attribute__((aligned(MP_CACHE_LINE)));
  struct mp_span *next, *previous;
  uint32_t used;
  uint32_t carved; // Blocks that have ever been on the free list.
  bool is_full;    // On no list, until one of its blocks is freed.
  bool was_clean;
};

struct mp_heap_layout {
  struct mp_range blocks; // Empty until start-up.
  struct mp_span *spans;
  char *records;
  size_t records_per_unit;
  unsigned step_bits; // Small size classes are multiples of this power of two.
};
MP_SHARED struct mp_heap_layout mp_heap_layout;

bool mp_spans_start(unsigned step_bits);
void mp_spans_after_fork(void);

// The result has `start`, `records`, `units` and `was_clean` set. NULL when out of memory.
struct mp_span *mp_span_take(size_t units, size_t alignment);
void mp_span_release(struct mp_span *span);

// Grows a span where it lies, if what follows is free.
bool mp_span_extend(struct mp_span *span, size_t units);

// Gives all free memory back to the kernel. Returns whether there was any.
bool mp_spans_trim(void);

// Does for the heap what mlockall() with these flags does for a mapping; 0 follows munlockall().
void mp_spans_lock(int flags);

// Descriptors from this index on have never been used.
size_t mp_spans_end(void);

struct mp_span_usage {
  size_t used, dirty, clean; // Bytes.
  size_t commits, discards;  // Calls to the kernel.
};
struct mp_span_usage mp_spans_usage(void);

MP_INLINE struct mp_span *mp_unit_of(uintptr_t address) {
  return &mp_heap_layout
              .spans[(mp_untagged(address) - mp_heap_layout.blocks.start) >> MP_UNIT_BITS];
}

// Circular lists of spans.
static inline void mp_span_list_append(struct mp_span **list, struct mp_span *span) {
  if (!*list)
    *list = span->previous = span;
  span->next = *list;
  span->previous = (*list)->previous;
  span->previous->next = span;
  (*list)->previous = span;
}

static inline void mp_span_list_remove(struct mp_span **list, struct mp_span *span) {
  span->previous->next = span->next;
  span->next->previous = span->previous;
  if (*list == span)
    *list = span->next == span ? NULL : span->next;
}
