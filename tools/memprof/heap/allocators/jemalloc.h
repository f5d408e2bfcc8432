// The parts of the walker for jemalloc 5.
//
// jemalloc divides its memory into extents, which are ranges of pages. An extent is free, one large
// block, or a slab of small blocks with a bitmap of the free ones. Each extent has a record, and a
// radix tree maps page addresses to records. Records, tree nodes and arenas lie in base blocks.
// Each thread keeps freed blocks in its tcache, and their slabs still count them as allocated.
//
// Invariant: only extents that the radix tree leads to are counted, so a stale record never is.
#pragma once

#include "heap/allocators/module_state.h"

// The beginning of an extent's record (edata_t, or extent_t before 5.3).
struct jemalloc_record {
  uint64_t bits;    // Its state, size class and number of free blocks.
  uint64_t address; // Of a large block, this has a random offset in the first page.
  uint64_t size;    // The bits below the page size hold a serial number.
};

// The shape of the radix tree, which follows from the options that jemalloc was built with.
struct jemalloc_tree {
  unsigned page_bits;
  unsigned leaf_entry_size;
  unsigned level_bits[3]; // From the root down. The last is 0 in a tree of two levels.
  uint64_t root;
};

// A block that is allocated according to its extent, but is not the program's.
struct jemalloc_exception {
  uint64_t address; // In the block.
  enum jemalloc_block_kind {
    JEMALLOC_LIVE, // No exception. Of several kinds for one block, the last in this list counts.
    JEMALLOC_CACHED,
    JEMALLOC_UNCERTAIN, // A thread may be moving it into or out of its tcache.
    JEMALLOC_METADATA,
  } kind;
};

// One copy of jemalloc in the process.
struct jemalloc {
  struct image_cache *cache;
  const struct image_module *module;
  const struct walk_output *output;
  GArray *base_blocks;  // Of mp_range, sorted.
  GArray *first_blocks; // Of mp_range: the beginning of each arena's first base block.
  struct jemalloc_tree tree;
  GArray *exceptions;   // Of jemalloc_exception, sorted.
  GArray *broken;       // Of mp_range: tcaches that could not be read.
  GArray *in_use;       // See words_in_use().
  bool may_be_changing; // See may_be_in_allocator().
  bool is_busy;
};

// Fills in `base_blocks` and `first_blocks`. Returns false if the module points to none.
bool jemalloc_find_base_blocks(struct jemalloc *heap);

bool jemalloc_is_metadata(const struct jemalloc *heap, uint64_t address);

// Fills in `tree`. Returns false if no tree of a known shape is there.
bool jemalloc_find_tree(struct jemalloc *heap);

// An extent that the radix tree and its record agree on.
struct jemalloc_extent {
  struct mp_range range;
  uint64_t record_address;
  struct jemalloc_record record;
};

struct jemalloc_visitor {
  bool (*visit)(void *context, const struct jemalloc_extent *extent); // False ends the iteration.
  void (*skip)(void *context, struct mp_range range); // Optional: memory with a damaged entry.
  void *context;
};

// Visits all extents in order of address. No two overlap.
void jemalloc_visit_extents(const struct jemalloc *heap, const struct jemalloc_visitor *visitor);

// Sets `exceptions`, `broken`, `in_use` and `is_busy`. Returns the number of tcaches.
// `small_classes` is the number of size classes in slabs.
size_t jemalloc_read_tcaches(struct jemalloc *heap, bool is_before_5_3, unsigned small_classes);
