// Finds the pages of mimalloc 3 through its page map, which has two levels and maps each slice to
// the descriptor of its page. Pages lie in arenas, or have a mapping of their own.
#include "heap/allocators/mimalloc.h"

#include <string.h>

enum {
  SLICE = MIMALLOC_SLICE_SIZE,
  SUBMAP_ENTRIES = 8192,
  SUBMAP_SPAN = SUBMAP_ENTRIES * SLICE,
  // In 3.6 a header precedes the map. It has its own address, and a mutex of varying size.
  HEADER_ORIGIN = 16,
  MOST_MAP_HEADER = 128,
  DESCRIPTOR_SIZE = 128,
  // The thread id, without its two flags, of pages that hold mimalloc's own data.
  DETACHED_THREAD = 8,
  // The pages that decide the layout. A few would do, unless they are corrupt.
  SAMPLE_PAGES = 1024,
};

// The offsets in mi_page_t, and what else differs between versions.
static const struct layout {
  uint8_t thread, free, local_free, thread_free, block_size, used, capacity, reserved, start,
      origin;
  enum { START_ADDRESS, START_WORD_OFFSET, START_BYTE_OFFSET } start_form;
  uint8_t arena_kind;  // The value of `origin.kind` for a page in an arena.
  uint8_t arena_start; // Where an arena has the address of its first slice. 0: it lies there.
} layouts[] = {
    {0, 8, 24, 32, 40, 16, 18, 20, 48, 96, START_ADDRESS, 7, 0},        // 3.0 to 3.3
    {0, 8, 24, 32, 40, 16, 18, 20, 48, 88, START_WORD_OFFSET, 7, 0},    // 3.4
    {8, 16, 24, 64, 32, 40, 56, 58, 48, 104, START_BYTE_OFFSET, 6, 40}, // 3.6
};

// mi_memid_t: where a page or an arena got its memory.
struct origin {
  uint64_t base; // The arena, or the start of a mapping.
  union {
    uint64_t size;
    struct {
      uint32_t slice_index, slice_count;
    };
  };
  uint32_t kind, flags;
};

struct walk {
  struct mimalloc *heap;
  const struct layout *layout;
  uint64_t map, map_entries;
  uint64_t done;          // The end of the last page.
  uint64_t last_entry;    // A page with a mapping of its own may have entries beyond its blocks.
  struct mp_range damage; // The slices since a damaged entry, which are yet to be reported.
  size_t sampled, sound[MP_COUNT(layouts)];
};

// Reads a little-endian field of a descriptor.
static uint64_t field(const uint8_t *descriptor, size_t offset, size_t size) {
  uint64_t value = 0;
  memcpy(&value, descriptor + offset, size);
  return value;
}

// Decodes the descriptor to which the map leads from `slice`. Returns false unless it is that of a
// sound page that contains the slice.
static bool decode_page(const struct mimalloc *heap, const struct layout *layout, uint64_t slice,
                        uint64_t descriptor, struct mimalloc_page *page) {
  uint8_t bytes[DESCRIPTOR_SIZE];
  struct origin origin;
  if (!cached_read(heap->cache, descriptor, bytes, layout->origin + sizeof origin))
    return false;
  memcpy(&origin, bytes + layout->origin, sizeof origin);
  *page =
      (struct mimalloc_page){.descriptor = {descriptor, layout->origin + sizeof origin},
                             .slices = {origin.base, origin.size},
                             .start = field(bytes, layout->start, 8),
                             .block_size = field(bytes, layout->block_size, 8),
                             .reserved = field(bytes, layout->reserved, 2),
                             .capacity = field(bytes, layout->capacity, 2),
                             .used = field(bytes, layout->used, 2),
                             .free = field(bytes, layout->free, 8),
                             .local_free = field(bytes, layout->local_free, 8),
                             .thread_free = field(bytes, layout->thread_free, 8) & ~UINT64_C(1)};
  if (layout->start_form == START_WORD_OFFSET)
    page->start = descriptor + 8 * field(bytes, layout->start, 4);
  else if (layout->start_form == START_BYTE_OFFSET)
    page->start += descriptor;
  if (origin.kind == layout->arena_kind) {
    const uint64_t first = layout->arena_start
                               ? cached_word(heap->cache, origin.base + layout->arena_start)
                               : origin.base;
    page->slices = (struct mp_range){first + (uint64_t)origin.slice_index * SLICE,
                                     (uint64_t)origin.slice_count * SLICE};
  } else if (layout->arena_kind - origin.kind - 1 >= 3) { // The three kinds of mapping precede it.
    return false;
  }
  if (!mp_range_holds(page->slices, slice) || !mimalloc_page_is_sound(heap, page))
    return false;
  // The size of a mapping may include address space that mimalloc has not mapped.
  if (origin.kind != layout->arena_kind) {
    const uint64_t end = mp_round_up(page->start + page->reserved * page->block_size, SLICE);
    page->slices = (struct mp_range){slice, mp_min(end, mp_range_end(page->slices)) - slice};
    return end > slice && page->start >= slice;
  }
  return true;
}

// Counts the entry for each layout that it fits.
static bool sample_slice(struct walk *walk, uint64_t slice, const uint64_t *entry) {
  if (!entry || !*entry || *entry == walk->last_entry)
    return true;
  walk->last_entry = *entry;
  for (size_t index = 0; index < MP_COUNT(layouts); index++) {
    struct mimalloc_page page;
    if (decode_page(walk->heap, &layouts[index], slice, walk->last_entry, &page)) {
      walk->sound[index]++;
      walk->done = mp_range_end(page.slices);
    }
  }
  return ++walk->sampled < SAMPLE_PAGES;
}

static void end_damage(struct walk *walk) {
  if (walk->damage.size)
    walk->heap->output->add_unwalked(walk->heap->output->context, walk->damage);
  walk->damage.size = 0;
}

// Whether the slice holds mimalloc's own data, and so has a link and then its origin. In 3.0.1 the
// map may have a stale entry for such a slice.
static bool is_metadata_slice(const struct walk *walk, uint64_t slice) {
  struct origin origin;
  return cached_read(walk->heap->cache, slice + 8, &origin, sizeof origin) &&
         origin.kind == walk->layout->arena_kind &&
         origin.base + (uint64_t)origin.slice_index * SLICE == slice;
}

// Only the first slices of a huge page have entries. So after a damaged entry, all slices up to the
// next sound page are unwalked.
static bool report_slice(struct walk *walk, uint64_t slice, const uint64_t *entry) {
  struct mimalloc *heap = walk->heap;
  if (mp_range_end(walk->damage) != slice)
    end_damage(walk);
  const uint64_t descriptor = entry && *entry != walk->last_entry ? *entry : 0;
  struct mimalloc_page page;
  if (descriptor && decode_page(heap, walk->layout, slice, descriptor, &page) &&
      page.slices.start >= walk->done) {
    end_damage(walk);
    walk->last_entry = descriptor;
    walk->done = mp_range_end(page.slices);
    heap->output->add_allocator_memory(heap->output->context, page.slices);
    heap->output->add_allocator_memory(heap->output->context, page.descriptor);
    if (cached_word(heap->cache, descriptor + walk->layout->thread) / 4 * 4 != DETACHED_THREAD)
      mimalloc_report_page(heap, &page);
  } else if (walk->damage.size) {
    walk->damage.size += SLICE;
  } else if (!entry || (descriptor && !is_metadata_slice(walk, slice))) {
    heap->is_busy |= heap->may_be_changing;
    walk->damage = (struct mp_range){slice, SLICE};
  }
  return true;
}

// Calls `visit` with the map's entry for each slice of writable memory that no page so far covers,
// until it returns false. The entry is NULL if it is missing from the image.
static void visit_slices(struct walk *walk,
                         bool (*visit)(struct walk *walk, uint64_t slice, const uint64_t *entry)) {
  struct image_cache *cache = walk->heap->cache;
  walk->done = walk->last_entry = 0;
  uint64_t slice = SLICE; // The first entry serves null pointers.
  FOR_EACH_REGION(region, cache->image) {
    if (!region->is_writable)
      continue;
    slice = mp_max(slice, mp_round_up(region->range.start, SLICE));
    while (mp_range_holds(region->range, slice) && slice / SUBMAP_SPAN < walk->map_entries) {
      const uint64_t submap = cached_word(cache, walk->map + slice / SUBMAP_SPAN * 8);
      if (!submap || submap % 8) {
        slice = mp_round_up(slice + 1, SUBMAP_SPAN);
        continue;
      }
      if (!visit(walk, slice, cached_bytes(cache, submap + slice / SLICE % SUBMAP_ENTRIES * 8)))
        return;
      slice = mp_max(slice + SLICE, mp_round_up(walk->done, SLICE));
    }
  }
}

// Sets `map` if one begins at `address`. Its first entry points to the page after its end, and it
// covers addresses of 39 to 48 bits.
static bool find_map_at(struct walk *walk, uint64_t address) {
  struct image_cache *cache = walk->heap->cache;
  const bool has_header = cached_word(cache, address + HEADER_ORIGIN) == address;
  for (uint64_t header = 0; header <= (has_header ? MOST_MAP_HEADER : 0); header += 8) {
    const uint64_t size = cached_word(cache, address + header) - address;
    if (size < 8 << 10 || size >= 8 << 20 || size % MP_SMALLEST_PAGE_SIZE)
      continue;
    const uint64_t map_size = UINT64_C(1) << mp_log2(size);
    if (size - map_size <= (has_header ? SLICE : 0)) {
      walk->map = address + header;
      walk->map_entries = map_size / 8;
      return true;
    }
  }
  return false;
}

// Chooses the layout that most pages fit. Returns false unless three quarters of them do.
static bool choose_layout(struct walk *walk) {
  visit_slices(walk, sample_slice);
  for (size_t index = 0; index < MP_COUNT(layouts); index++)
    if (4 * walk->sound[index] > 3 * walk->sampled)
      walk->layout = &layouts[index];
  return walk->layout;
}

// Counts the free slices that the arena has yet to give back. Its first pointer to just
// behind itself is that to the first of its bitmaps, and the fourth bitmap has these slices.
static void count_purgeable(struct mimalloc *heap, uint64_t arena, uint64_t size) {
  struct image_cache *cache = heap->cache;
  enum { FIRST_FIELD = 48, LAST_FIELD = 160, BITS_OFFSET = 128, MOST_SLICES = 1 << 18 };
  for (uint64_t at = arena + FIRST_FIELD; at <= arena + LAST_FIELD; at += 8) {
    if (cached_word(cache, at) - arena - 1 >= MP_SMALLEST_PAGE_SIZE)
      continue;
    const uint64_t bitmap = cached_word(cache, at + 24);
    for (uint64_t word = 0; word < mp_min(size / SLICE, MOST_SLICES) / 64; word++)
      mimalloc_add_unused(heap, arena + word * 64 * SLICE,
                          cached_word(cache, bitmap + BITS_OFFSET + 8 * word));
    return;
  }
}

// A global array points to the arenas. Each begins with its origin, which contains the arena, and
// then a pointer to the global that has the array.
static void report_arenas(struct mimalloc *heap) {
  enum { ARRAY_REACH = 2048 }; // The array has 160 entries.
  FOR_EACH_STATIC_WORD(word, heap->cache, heap->module) {
    struct origin origin;
    if (word.value % SLICE || !cached_read(heap->cache, word.value, &origin, sizeof origin) ||
        word.address - cached_word(heap->cache, word.value + sizeof origin) > ARRAY_REACH)
      continue;
    const struct mp_range range = {origin.base, origin.size};
    if (!mp_range_holds(range, word.value) || mp_range_end(range) < range.start ||
        !image_region_at(heap->cache->image, mp_range_end(range) - 1))
      continue;
    heap->output->add_allocator_memory(heap->output->context, range);
    count_purgeable(heap, word.value, range.size);
  }
}

bool mimalloc_walk_page_map(struct mimalloc *heap) {
  size_t candidates_left = 8; // Two globals point to the map, and little else looks like one.
  FOR_EACH_STATIC_WORD(word, heap->cache, heap->module) {
    struct walk walk = {.heap = heap};
    if (word.value % MP_SMALLEST_PAGE_SIZE || !find_map_at(&walk, word.value))
      continue;
    if (!candidates_left--)
      break;
    if (!choose_layout(&walk))
      continue;
    heap->output->add_allocator_memory(heap->output->context,
                                       (struct mp_range){walk.map, walk.map_entries * 8});
    report_arenas(heap);
    visit_slices(&walk, report_slice);
    end_damage(&walk);
    return true;
  }
  return false;
}
