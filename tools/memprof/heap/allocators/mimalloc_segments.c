// Finds the pages of mimalloc 2.0.9 to 2.1.2, which lie in segments that are aligned to their size.
#include "heap/allocators/mimalloc.h"

enum {
  SEGMENT_SIZE = 32 << 20,
  SEGMENT_SLICES = SEGMENT_SIZE / MIMALLOC_SLICE_SIZE,
  // In mi_heap_t: the offsets of the page queues, the list of delayed frees and the cookie.
  HEAP_QUEUES = 1040,
  HEAP_DELAYED = 2840,
  HEAP_COOKIE = 2864,
  HEAP_SIZE = 3064,
  // The low bits of `thread_free`, and their value while a thread adds to the delayed frees.
  DELAY_MASK = 3,
  IS_DELAYING = 1,
};

enum version { VERSION_2_1, VERSION_2_0, VERSION_COUNT };

// The start of mi_segment_t. An array of slices follows. In 2.1 the first five words differ.
struct segment {
  uint64_t memory_id, flags, alignment, alignment_offset, allows_decommit, decommit_time;
  uint64_t decommit_mask[SEGMENT_SLICES / 64]; // Free slices that are yet to be given back.
  uint64_t commit_mask[SEGMENT_SLICES / 64];
  uint64_t abandoned_next, next, abandoned, abandoned_visits, used_pages;
  uint64_t cookie; // The segment's address XOR the main heap's cookie.
  uint64_t slice_count, header_slices;
  uint32_t is_huge, padding;
  uint64_t slice_entries, thread;
};

// mi_page_t. The first slice of a page or of a free span describes all of it.
struct slice {
  uint32_t count, offset;
  uint16_t state, capacity, reserved, flags;
  uint64_t free;
  uint32_t used, block_size; // The size is 0 in a free span, and saturates at 2 GiB.
  uint64_t local_free, thread_free, heap, next, previous, padding;
};

struct walk {
  struct mimalloc *heap;
  uint64_t cookie;
  bool reports; // False in the first pass, which checks the layout and finds the heaps.
  size_t pages, sound[VERSION_COUNT];
  enum version version;
  GHashTable *heaps;
};

// Reads the header of a segment. Returns false if there is none at `address`.
static bool read_segment(const struct walk *walk, uint64_t address, struct segment *segment) {
  return cached_read(walk->heap->cache, address, segment, sizeof *segment) &&
         segment->cookie == (address ^ walk->cookie);
}

// Small blocks start at an offset in their page, to spread them over the processor's cache.
static uint64_t start_offset(enum version version, uint64_t block_size) {
  if (version == VERSION_2_0)
    return block_size <= 1024 ? 384 : 0;
  if (block_size <= 64)
    return 3 * block_size;
  return block_size <= 512 ? block_size : 0;
}

// Fills in the rest of `page` from the slice. Returns false if that is no sound page.
static bool decode_page(const struct walk *walk, enum version version,
                        const struct segment *segment, const struct slice *slice,
                        struct mimalloc_page *page) {
  const uint64_t offset = start_offset(version, slice->block_size);
  page->start = page->slices.start + offset;
  page->block_size = slice->block_size >> 31 ? page->slices.size : slice->block_size;
  page->reserved = slice->reserved;
  page->capacity = slice->capacity;
  page->used = slice->used;
  page->free = slice->free;
  page->local_free = slice->local_free;
  page->thread_free = slice->thread_free & ~(uint64_t)DELAY_MASK;
  if (version == VERSION_2_0 && segment->is_huge && segment->alignment_offset)
    page->alignment_gap = mp_round_up(page->start, SEGMENT_SIZE) - page->start;
  return page->reserved == (page->slices.size - offset) / page->block_size &&
         mimalloc_page_is_sound(walk->heap, page);
}

// Handles one page of a segment, of which `page` has the two ranges so far.
static void visit_page(struct walk *walk, const struct segment *segment, const struct slice *slice,
                       struct mimalloc_page *page) {
  struct mimalloc *heap = walk->heap;
  if (!walk->reports) {
    walk->pages++;
    for (enum version version = 0; version < VERSION_COUNT; version++)
      walk->sound[version] += decode_page(walk, version, segment, slice, page);
    if (slice->heap)
      g_hash_table_add(walk->heaps, GSIZE_TO_POINTER(slice->heap));
    return;
  }
  const bool is_sound = decode_page(walk, walk->version, segment, slice, page);
  heap->is_busy |=
      is_sound ? (slice->thread_free & DELAY_MASK) == IS_DELAYING : heap->may_be_changing;
  if (is_sound)
    mimalloc_report_page(heap, page);
  else
    heap->output->add_unwalked(heap->output->context, page->slices);
}

// Handles the pages of a segment, and returns how many of its slices they account for.
static uint64_t visit_pages(struct walk *walk, uint64_t address, const struct segment *segment) {
  uint64_t index = segment->header_slices;
  while (index < mp_min(segment->slice_count, SEGMENT_SLICES)) {
    struct slice slice;
    const uint64_t descriptor = address + sizeof *segment + index * sizeof slice;
    if (!cached_read(walk->heap->cache, descriptor, &slice, sizeof slice) || !slice.count ||
        slice.offset || slice.count > segment->slice_count - index)
      break;
    struct mimalloc_page page = {.descriptor = {descriptor, sizeof slice},
                                 .slices = {address + index * MIMALLOC_SLICE_SIZE,
                                            (uint64_t)slice.count * MIMALLOC_SLICE_SIZE}};
    if (slice.block_size)
      visit_page(walk, segment, &slice, &page);
    index += slice.count;
  }
  return index;
}

// Handles a segment and returns its size. One without pages is free, and if that one is huge, newer
// segments may lie in all but its first 32 MiB.
static uint64_t visit_segment(struct walk *walk, uint64_t address, const struct segment *segment) {
  struct mimalloc *heap = walk->heap;
  const struct walk_output *output = heap->output;
  uint64_t size = segment->slice_count * MIMALLOC_SLICE_SIZE;
  if (segment->slice_count > UINT32_MAX || segment->header_slices >= segment->slice_count ||
      (!segment->is_huge && size != SEGMENT_SIZE) ||
      !image_region_at(heap->cache->image, address + size - 1)) {
    if (walk->reports)
      output->add_unwalked(output->context, (struct mp_range){address, SEGMENT_SIZE});
    return SEGMENT_SIZE;
  }
  if (!segment->used_pages)
    size = mp_min(size, SEGMENT_SIZE);
  const uint64_t walked =
      segment->used_pages ? visit_pages(walk, address, segment) * MIMALLOC_SLICE_SIZE : size;
  if (!walk->reports)
    return size;
  output->add_allocator_memory(output->context, (struct mp_range){address, walked});
  if (walked < size) {
    heap->is_busy |= heap->may_be_changing;
    output->add_unwalked(output->context, (struct mp_range){address + walked, size - walked});
  }
  for (size_t index = 0; index < MP_COUNT(segment->decommit_mask); index++)
    mimalloc_add_unused(heap, address + index * 64 * MIMALLOC_SLICE_SIZE,
                        segment->decommit_mask[index]);
  return size;
}

// Tries each aligned address in writable memory.
static void visit_segments(struct walk *walk) {
  uint64_t address = 0;
  FOR_EACH_REGION(region, walk->heap->cache->image) {
    if (!region->is_writable)
      continue;
    address = mp_max(address, mp_round_up(region->range.start, SEGMENT_SIZE));
    while (mp_range_holds(region->range, address)) {
      struct segment segment;
      if (read_segment(walk, address, &segment)) {
        address += mp_round_up(visit_segment(walk, address, &segment), SEGMENT_SIZE);
        continue;
      }
      // A header that is missing from the image may be that of a segment.
      if (walk->reports && !region->inode && !cached_bytes(walk->heap->cache, address))
        walk->heap->output->add_unwalked(
            walk->heap->output->context,
            (struct mp_range){address,
                              mp_min(SEGMENT_SIZE, mp_range_end(region->range) - address)});
      address += SEGMENT_SIZE;
    }
  }
}

// When another thread frees a block of a full page, the block goes on a list of the page's heap.
static void read_heaps(const struct walk *walk) {
  struct mimalloc *heap = walk->heap;
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  GHashTableIter iterator;
  g_hash_table_iter_init(&iterator, walk->heaps);
  for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
    const uint64_t address = GPOINTER_TO_SIZE(key);
    for (uint64_t block = cached_word(heap->cache, address + HEAP_DELAYED);
         block && g_hash_table_add(seen, GSIZE_TO_POINTER(block));
         block = cached_word(heap->cache, block))
      g_array_append_val(heap->delayed, block);
    // A thread's first heap has a mapping of its own, and begins with a pointer to the thread's
    // data behind it. Further heaps are ordinary blocks.
    if (address % MP_SMALLEST_PAGE_SIZE == 0 &&
        cached_word(heap->cache, address) == address + HEAP_SIZE)
      heap->output->add_allocator_memory(heap->output->context,
                                         (struct mp_range){address, HEAP_SIZE});
  }
  g_array_sort(heap->delayed, compare_first_words);
}

bool mimalloc_walk_segments(struct mimalloc *heap, uint64_t queues) {
  g_autoptr(GHashTable) heaps = g_hash_table_new(NULL, NULL);
  struct walk walk = {.heap = heap,
                      .cookie = cached_word(heap->cache, queues - HEAP_QUEUES + HEAP_COOKIE),
                      .heaps = heaps};
  if (!walk.cookie)
    return false;
  visit_segments(&walk);
  walk.version = walk.sound[VERSION_2_0] > walk.sound[VERSION_2_1] ? VERSION_2_0 : VERSION_2_1;
  if (4 * walk.sound[walk.version] <= 3 * walk.pages)
    return false;
  read_heaps(&walk);
  walk.reports = true;
  visit_segments(&walk);
  return true;
}
