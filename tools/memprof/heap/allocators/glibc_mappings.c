// Finds glibc's mmapped chunks. malloc keeps no list of them, only their number and total size, and
// the kernel merges their mappings with any anonymous neighbour. So this looks for their headers at
// the starts of pages, with growing effort, until what it has found matches malloc's counters.

#include "heap/allocators/glibc.h"

#include <string.h>

enum {
  PAGE = MP_SMALLEST_PAGE_SIZE,
  IS_IN_HUGE_PAGES = 1, // A flag in the first word of the header, from glibc 2.43 on.
  // The most pages that one search tries on chance. Each takes a system call, so this is a few
  // seconds, for 16 GiB of other memory.
  MOST_GUESSES = 1 << 22,
};

struct search {
  struct glibc_walk *walk;
  uint64_t largest_region; // In larger regions, the search ends at the first page without a header.
  bool finds_moved_blocks; // See find_aligned_header().
  uint64_t guesses_left, bytes;
  bool has_trailers; // From glibc 2.43 on, a chunk ends 16 bytes before its mapping.
};

static bool take_guess(struct search *search) {
  return search->guesses_left && search->guesses_left--;
}

struct header {
  uint64_t offset, size; // `offset` is from the start of the mapping. `size` has the flags.
};

bool is_anonymous_data(const struct image_region *region) {
  return region->is_writable && !region->is_shared && strcmp(region->path, "[stack]") != 0 &&
         (!region->inode || !strcmp(region->path, "/anon_hugepage"));
}

// Reads past the cache, which would copy a whole page.
static struct header probe(const struct search *search, uint64_t address) {
  struct header header;
  const bool is_read = image_read(search->walk->image, address, &header, sizeof header);
  return is_read ? header : (struct header){1, 0};
}

// Returns the size of the mapping if this is the header of an mmapped chunk at `offset`, else 0.
static uint64_t mapping_size(struct header header, uint64_t offset) {
  const uint64_t end = offset + header.size - IS_MMAPPED;
  const bool is_header = (header.offset & ~(uint64_t)IS_IN_HUGE_PAGES) == offset &&
                         (header.size & CHUNK_FLAGS) == IS_MMAPPED && header.size >> 48 == 0 &&
                         header.size > SMALLEST_CHUNK &&
                         (end % PAGE == 0 || end % PAGE == PAGE - CHUNK_HEADER);
  return is_header ? mp_round_up(end, PAGE) : 0;
}

// memalign leaves the first header as it is, and writes another before the aligned block. Returns
// the offset of that header and replaces `*header`, or returns 0. If realloc has moved the mapping,
// a block that was aligned to several pages may begin at any page within its alignment, which is
// taken to be at most a huge page.
static uint64_t find_aligned_header(struct search *search, uint64_t start, struct header *header) {
  const uint64_t size = mapping_size(*header, 0);
  for (uint64_t step = SMALLEST_CHUNK, block = start; step < size;) {
    const uint64_t previous = block;
    if (step > PAGE && step <= MP_HUGE_PAGE_SIZE && search->finds_moved_blocks &&
        take_guess(search)) {
      block = start + step;
      step += PAGE;
    } else {
      step = mp_is_power_of_two(step) ? step : (uint64_t)2 << mp_log2(step);
      block = mp_round_up(start + 1, step);
      step *= 2;
    }
    if (block == previous)
      continue;
    const uint64_t offset = block - CHUNK_HEADER - start;
    struct header inner;
    if (offset < PAGE)
      cached_read(search->walk->cache, start + offset, &inner, sizeof inner);
    else
      inner = probe(search, start + offset);
    if (mapping_size(inner, offset)) {
      *header = inner;
      return offset;
    }
  }
  return 0;
}

// Whether the range is mapped and holds no segment's start. The program may have split it into
// several regions with mprotect or madvise.
static bool is_mapped(struct glibc_walk *walk, struct mp_range range) {
  for (uint64_t at = range.start; at < mp_range_end(range);) {
    const struct image_region *region = image_region_at(walk->image, at);
    if (!region || segment_at(walk, at) || !take_step(walk))
      return false;
    at = mp_range_end(region->range);
  }
  return !segment_at(walk, mp_range_end(range) - 1);
}

// Adds the mmapped chunk or the segment that begins at `start`. Returns its end, or 0.
static uint64_t try_page(struct search *search, uint64_t start) {
  struct header header = probe(search, start);
  if (!header.offset && (header.size & CHUNK_FLAGS) == PREV_INUSE &&
      try_main_segment(search->walk, start))
    return mp_range_end(segment_at(search->walk, start)->range);
  if (!mapping_size(header, 0))
    return 0;
  const uint64_t offset = find_aligned_header(search, start, &header);
  const uint64_t size = header.size - IS_MMAPPED;
  const struct mp_range mapping = {start, mapping_size(header, offset)};
  if (!is_mapped(search->walk, mapping))
    return 0;
  const bool has_trailer = offset + size != mapping.size;
  const struct mmapped_chunk chunk = {
      mapping,
      {start + offset + CHUNK_HEADER, size - (has_trailer ? 8 : CHUNK_HEADER)},
      CHUNK_LIVE};
  g_array_append_val(search->walk->mmapped, chunk);
  search->bytes += mapping.size;
  search->has_trailers |= has_trailer;
  return mp_range_end(mapping);
}

// Replaces `mmapped` with what this search finds.
static void search_regions(struct search *search) {
  struct glibc_walk *walk = search->walk;
  g_array_set_size(walk->mmapped, 0);
  search->bytes = 0;
  search->guesses_left = MOST_GUESSES;
  uint64_t at = 0;
  FOR_EACH_REGION(region, walk->image) {
    if (!is_anonymous_data(region))
      continue;
    for (at = mp_max(at, region->range.start); at < mp_range_end(region->range);) {
      const struct segment *segment = segment_at(walk, at);
      const uint64_t end = segment ? mp_range_end(segment->range) : try_page(search, at);
      if (!end && (region->range.size > search->largest_region || !take_guess(search)))
        break;
      at = end ? mp_round_up(end, PAGE) : at + PAGE;
    }
  }
}

// Whether as many chunks and segments have been found as malloc's counters promise.
static bool has_found_enough(const struct glibc_walk *walk) {
  for (guint index = 0; index < walk->arenas->len; index++) {
    const struct glibc_arena *arena = walk->arenas->pdata[index];
    if (arena->is_main && !arena->is_contiguous && arena->found < arena->system_mem)
      return false;
  }
  return walk->mmapped->len >= walk->mmapped_count;
}

// There are more chunks than malloc counts: one is being mapped or unmapped, or other data looks
// like a header. If one chunk too many explains the excess, only those of its size are in doubt.
static void doubt_excess(const struct search *search) {
  const struct glibc_walk *walk = search->walk;
  struct mmapped_chunk *chunks = (struct mmapped_chunk *)walk->mmapped->data;
  const uint64_t excess = mp_round_up(search->bytes - walk->mmapped_bytes, PAGE);
  bool is_explained = false;
  for (guint index = 0; index < walk->mmapped->len; index++)
    is_explained |=
        walk->mmapped->len == walk->mmapped_count + 1 && chunks[index].mapping.size == excess;
  for (guint index = 0; index < walk->mmapped->len; index++)
    if (!is_explained || chunks[index].mapping.size == excess)
      chunks[index].state = CHUNK_UNWALKED;
}

void search_glibc_mappings(struct glibc_walk *walk) {
  struct search search = {.walk = walk};
  if (walk->lacks_globals) { // There are no counters to go by.
    search.largest_region = UINT64_MAX;
    search.finds_moved_blocks = true;
    search_regions(&search);
    return;
  }
  // The second size covers thread stacks, and leaves large reservations untouched.
  static const uint64_t largest_regions[] = {0, 64 * MP_MIB, UINT64_MAX};
  for (size_t index = 0; index < MP_COUNT(largest_regions) && !has_found_enough(walk); index++) {
    search.largest_region = largest_regions[index];
    search_regions(&search);
  }
  if (walk->mmapped_count && walk->mmapped_bytes - search.bytes >= PAGE) {
    search.finds_moved_blocks = true;
    search_regions(&search);
  }
  if (walk->mmapped->len > walk->mmapped_count || search.bytes > walk->mmapped_bytes) {
    walk->is_inconsistent = true;
    doubt_excess(&search);
    return;
  }
  // glibc 2.43 adds 16 bytes too many to its total with each mremap, so there the count decides.
  const bool has_drifted =
      walk->mmapped->len == walk->mmapped_count && (search.has_trailers || !walk->mmapped_count);
  if (search.bytes < walk->mmapped_bytes && !has_drifted) {
    walk->is_inconsistent = true;
    walk->unlocated += walk->mmapped_bytes - search.bytes;
  }
}
