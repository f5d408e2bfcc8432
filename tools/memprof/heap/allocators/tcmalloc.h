// What the two files of the walker for gperftools' tcmalloc share. tcmalloc_tables.c finds the
// allocator's global variables, and tcmalloc.c walks the heap from them.
//
// tcmalloc divides its memory into spans of pages, which a two-level page map lists. A span is
// free, one large block, or an array of the objects of one size class. A free object is in a singly
// linked list: its span's, a batch in the transfer cache, or a thread cache's.
//
// The layouts are those of gperftools 2.10 and 2.18, and the same on x86_64 and AArch64.
#pragma once

#include "heap/allocators/walker.h"
#include "image/cache.h"

#include <glib.h>

enum { TCMALLOC_MOST_CLASSES = 128, TRANSFER_SLOTS = 64, TCMALLOC_ADDRESS_BITS = 48 };

struct tcmalloc_span {
  uint64_t first_page, pages, next, previous, free_objects;
  uint16_t taken_objects;
  uint8_t size_class;
  uint8_t flags; // The two lowest bits are a span_location.
};

enum span_location { SPAN_IN_USE, SPAN_FREE, SPAN_RETURNED };

// CentralFreeList. There is one for each size class.
struct central_list {
  uint32_t lock;
  uint64_t size_class;
  struct tcmalloc_span full, partial; // The heads of two circular lists.
  uint64_t span_count, free_objects;
  struct {
    uint64_t head, tail;
  } batches[TRANSFER_SLOTS];
  uint32_t batch_count;
  uint8_t rest[60];
};

// ThreadCache.
struct thread_cache {
  struct {
    uint64_t head;
    uint32_t length, tuning[3], object_size;
  } lists[TCMALLOC_MOST_CLASSES];
  uint32_t bytes;
  uint64_t rest[7]; // Has the links to other threads' caches, at places that differ by version.
};

struct tcmalloc_tables {
  const struct image_region *region; // The one that holds `central_lists`.
  uint64_t central_lists;
  size_t class_count; // Class 0 stands for large blocks.
  uint32_t object_sizes[TCMALLOC_MOST_CLASSES];
  uint64_t span_pages[TCMALLOC_MOST_CLASSES];
  unsigned page_shift, leaf_bits;
  struct mp_range page_map;  // The root, which points to leaves.
  struct mp_range page_heap; // From the root to the end of the PageHeap's statistics.
  uint64_t system_bytes, free_bytes, returned_bytes;
  bool is_page_heap_locked;
  GArray *thread_caches; // Of uint64_t. The caller creates it.
};

// Returns WALK_DONE if it has filled in the tables.
enum walk_status find_tcmalloc_tables(struct image_cache *cache, struct tcmalloc_tables *tables);
