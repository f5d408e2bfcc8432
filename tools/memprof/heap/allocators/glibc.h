// What the files of the walker for glibc's malloc share. The walk has five steps:
//
//   1. glibc_arenas.c    finds main_arena, malloc's parameters and the other arenas.
//   2. glibc_segments.c  follows the chunk headers through each arena's memory.
//   3. glibc_mappings.c  searches the other anonymous memory for mmapped chunks.
//   4. glibc_caches.c    finds the chunks in tcaches and fast bins, which only look live.
//   5. glibc.c           reports.
//
// A chunk begins with two words: the size of the previous chunk if that is free, and its own size
// with three flags. The program's block follows. x86_64 and AArch64 have the same layouts.
//
// Invariant: `segments` and `mmapped` are sorted by address, and nothing in them overlaps.
#pragma once

#include "heap/allocators/walker.h"
#include "image/cache.h"

#include <glib.h>

enum {
  CHUNK_HEADER = 16,
  CHUNK_ALIGNMENT = 16,
  SMALLEST_CHUNK = 32,
  LARGEST_FAST_CHUNK = 176,
  LARGEST_SMALL_TCACHE_CHUNK = 1040,
  PREV_INUSE = 1,
  IS_MMAPPED = 2,
  NON_MAIN_ARENA = 4,
  CHUNK_FLAGS = 7,
  BIN_COUNT = 127,
  FAST_BIN_COUNT = 10,
  SMALL_TCACHE_BINS = 64,
};

// struct malloc_state from `top` on. The fields before it differ between versions.
struct arena_fields {
  uint64_t top, last_remainder;
  struct {
    uint64_t forward, back;
  } bins[BIN_COUNT];
  uint32_t bin_map[4];
  uint64_t next, next_free, attached_threads, system_mem, max_system_mem;
};

struct glibc_arena {
  uint64_t address;
  uint64_t fields;    // The address of its arena_fields. 0, like `address`, if they are missing.
  uint64_t fast_bins; // The address of their heads, or 0 from glibc 2.43 on.
  unsigned used_fast_bins; // A bit for each that is not empty.
  uint64_t top, system_mem;
  uint64_t sbrk_base;      // Of a main arena: where its first memory begins.
  uint64_t huge_page_size; // Not 0 with glibc.malloc.hugetlb=2.
  bool is_main, is_contiguous, is_locked;
  bool is_entered; // A thread's registers point into it. With one thread, malloc takes no lock.

  uint64_t found;     // How much of `system_mem` has been located.
  uint64_t link_sum;  // A checksum of the free chunks' links: 0 if all forward and back links pair.
  GArray *bin_chunks; // Of uint64_t, sorted. NULL until list_bin_chunks().
  struct bin_usage usage;
};

enum chunk_state { CHUNK_UNWALKED, CHUNK_LIVE, CHUNK_FREE, CHUNK_INTERNAL };

// Memory of one arena in which chunk follows chunk: one of its heaps, or a piece from sbrk or mmap.
struct segment {
  struct mp_range range;
  struct glibc_arena *arena;
  size_t first_marks; // An index into `marks`.
};

// Bitmaps with a bit for each 16 bytes of a segment: whether a chunk starts there, and the two bits
// of its chunk_state. They take 3% of the heap's size, and spare a second reading of the heap.
struct chunk_marks {
  uint64_t starts, low, high;
  uint32_t first_link, link_count; // The saved_links of the chunks that start here.
};

// A fast bin may list millions of chunks in random order, and following it through the image would
// take a system call for each. So the pass over the headers saves what may be links of fast bins.
struct saved_link {
  uint64_t word : 48; // The first word of the block.
  uint64_t place : 8; // The number of the chunk's bit in its chunk_marks.
  uint64_t size : 8;
};

struct mmapped_chunk {
  struct mp_range mapping, usable;
  enum chunk_state state;
};

struct glibc_walk {
  const struct process_image *image;
  struct image_cache *cache;
  uint64_t steps_left; // See walk_step_limit().

  GPtrArray *arenas;          // Of glibc_arena. After dlmopen() there are several main arenas.
  GArray *segments;           // Of segment.
  GArray *mmapped;            // Of mmapped_chunk.
  struct mp_list marks;       // Of chunk_marks.
  struct mp_list saved_links; // Of saved_link.
  GArray *tcache_sized;       // Of uint64_t: the chunks in use that have the size of a tcache.
  GHashTable *in_tcaches;     // The addresses of the free chunks that are in a tcache.

  // From malloc's parameters.
  uint64_t mmapped_count, mmapped_bytes, tcache_count;
  bool lacks_globals; // A truncated core has neither those nor main_arena.

  enum { LINKS_UNKNOWN, LINKS_PLAIN, LINKS_SAFE } links; // Safe-linking came with glibc 2.32.
  // A bit for each chunk size / 16 - 2 of which some cached chunks may not have been found.
  uint64_t doubted_in_tcache, doubted_in_fast_bins;
  uint64_t unlocated;   // Bytes that malloc counts and that were not found.
  bool is_inconsistent; // By corruption, or because a thread is in the middle of a change.
};

static inline bool take_step(struct glibc_walk *walk) {
  return walk->steps_left && walk->steps_left--;
}

static inline uint64_t chunk_size_at(struct glibc_walk *walk, uint64_t chunk) {
  return cached_word(walk->cache, chunk + sizeof(uint64_t)) & ~(uint64_t)CHUNK_FLAGS;
}

// The tcache bin for a chunk size. A fast bin has the same index. A large bin takes the sizes
// up to a power of two.
static inline size_t bin_for(uint64_t size) {
  return size <= LARGEST_SMALL_TCACHE_CHUNK ? (size - SMALLEST_CHUNK) / CHUNK_ALIGNMENT
                                            : SMALL_TCACHE_BINS + mp_log2(size) - 10;
}

// Safe-linking XORs a link with the page number of the place where it is stored.
static inline uint64_t safe_linking_mask(uint64_t chunk) { return (chunk + CHUNK_HEADER) >> 12; }

// Fills in `arenas` and the parameters. Returns WALK_DONE if there is something to walk.
enum walk_status find_glibc_arenas(struct glibc_walk *walk);

// Makes room in `marks` and `saved_links`. Without marks, memory is left unwalked.
void reserve_chunk_marks(struct glibc_walk *walk);

// Adds the segments that the arena's own fields lead to.
void walk_glibc_arena(struct glibc_walk *walk, struct glibc_arena *arena);

// Adds a segment if one of a main arena that is not contiguous begins at `start`.
bool try_main_segment(struct glibc_walk *walk, uint64_t start);

// After all segments have been added: checks them against the arena's bins and `system_mem`.
void check_glibc_arena(struct glibc_walk *walk, struct glibc_arena *arena);

// NULL if no segment holds the address.
const struct segment *segment_at(const struct glibc_walk *walk, uint64_t address);

// Changes the state of the chunk at `chunk`, if there is one and its state is CHUNK_LIVE.
void demote_chunk(struct glibc_walk *walk, uint64_t chunk, enum chunk_state state);

// Returns NULL unless the first word of the chunk's block was saved.
const struct saved_link *find_saved_link(struct glibc_walk *walk, uint64_t chunk);

// Calls `visit` for each chunk of the segment, in order. Together they cover the segment.
typedef void chunk_visitor(void *context, struct mp_range chunk, enum chunk_state state);
void for_each_chunk(const struct glibc_walk *walk, const struct segment *segment,
                    chunk_visitor *visit, void *context);

// Whether malloc may have mapped the region.
bool is_anonymous_data(const struct image_region *region);

// Fills in `mmapped`, and adds the segments that a main arena got from mmap.
void search_glibc_mappings(struct glibc_walk *walk);

// Whether a chunk of this size may be a struct tcache_perthread_struct.
bool is_tcache_size(uint64_t size);

// Demotes the chunks in tcaches and fast bins, and the tcaches themselves.
void find_cached_chunks(struct glibc_walk *walk);

// Whether a chunk that looks live may be in a tcache or fast bin that could not be followed.
bool may_be_cached(struct glibc_walk *walk, struct mp_range chunk);
