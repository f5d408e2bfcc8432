// The slab heap's page allocator. It hands out spans: ranges of consecutive 64 KiB units.
//
// One reserved address range holds all blocks. Two tables run parallel to it, so that arithmetic
// leads from an address to its bookkeeping: a descriptor (mp_span) for each unit, and space for the
// unit's records.
//
// Terms:     live-block scan: the pass over unfreed blocks at a dump (recorder/live_block_scan.h).
// Invariant: in a span that is in use, only the first unit's descriptor has a state. In a free
//            span, the first and last have the state and the length. Adjacent free spans differ in
//            state. The records and access counters of a free span are zero.
// Ordering:  one lock guards the free spans. A signal handler that interrupts the lock's holder
//            takes fresh address space instead, and leaks the spans that it releases. A forked
//            child abandons the free spans if the lock was held, so fork() takes no lock. A span's
//            `capacity` is stored last, with release, and the live-block scan loads it with
//            acquire.
#pragma once

#include "blocks/store.h"
#include "os/process.h"

enum { MP_UNIT_BITS = 16 };
#define MP_UNIT_SIZE ((size_t)1 << MP_UNIT_BITS)
#define MP_HEAP_CAPACITY ((size_t)1 << mp_min(42, mp_process_address_bits() - 3))

// Unit 0 is never used. malloc and free leave the heap's start address in registers and on stacks,
// where the leak scan would take it for a pointer to a block there.
enum { MP_FIRST_UNIT = 1 };

enum mp_span_state {
  MP_SPAN_NONE,
  MP_SPAN_DIRTY, // Free, and may still be backed by memory.
  MP_SPAN_CLEAN, // Free, and reads as zeros.
  MP_SPAN_SLAB,
  MP_SPAN_LARGE, // One block.
};

struct mp_heap_cache;

struct mp_span {
  // Every thread that frees a block reads this cache line. It changes only when the span is reused.
  uintptr_t start;
  struct mp_record *records;
  struct mp_heap_cache *owner; // NULL unless it is a slab.
  uint64_t reciprocal;         // 2^MP_RECIPROCAL_BITS / `block_size`; 0 in a large span.
  uint64_t large_size;         // In a large span: the block's size in bytes.
  uint32_t block_size;
  uint32_t capacity; // In blocks; 0 wherever no span in use starts.
  uint32_t units;
  uint32_t lead;       // In a slab's later units: the distance to its first unit.
  uint32_t generation; // Of a free span. An older generation was abandoned at a fork.
  uint8_t state;
  uint8_t size_class;

  // Only the owner touches this cache line, or the lock's holder while the span is free.
  struct mp_record *free_records __attribute__((aligned(MP_CACHE_LINE)));
  struct mp_span *next, *previous;
  uint32_t used;   // Blocks that are allocated.
  uint32_t carved; // Blocks from this index on have never been on the free list.
  bool is_full;    // If true, it is on no list until one of its blocks is freed.
  // Whether the span was all zeros when it was taken.
  bool was_clean;
  // mp_heap_layout.fork_depth when blocks were last allocated here. It may lag while the span is
  // its owner's current slab.
  uint32_t fork_depth;
};

struct mp_heap_layout {
  struct mp_range blocks; // Empty until start-up.
  struct mp_span *spans;
  char *records;
  size_t records_per_unit;
  unsigned step_bits;  // Small size classes are multiples of this power of two.
  uint32_t fork_depth; // The forks that have led to this process.
};
MP_SHARED struct mp_heap_layout mp_heap_layout;

// Reserves the heap and its tables. Returns false if there is not enough address space.
bool mp_spans_start(unsigned step_bits);
void mp_spans_after_fork(void);

// The result has `start`, `records`, `units` and `was_clean` set. NULL when out of memory.
struct mp_span *mp_span_take(size_t units, size_t alignment);
void mp_span_release(struct mp_span *span);

// Grows a span in place. Returns false unless the units after it are free.
bool mp_span_extend(struct mp_span *span, size_t units);

// Gives all free memory back to the kernel. Returns whether there was any.
bool mp_spans_trim(void);

// Applies mlockall() with these flags to the spans in use. Pass 0 for munlockall().
void mp_spans_lock(int flags);

// Descriptors from this index on have never been used.
size_t mp_spans_end(void);

struct mp_span_usage {
  size_t used, dirty, clean; // Bytes.
  size_t commits, discards;  // Calls to the kernel.
};
struct mp_span_usage mp_spans_usage(void);

// The descriptor of the unit that contains `address`.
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
