// Finds the global variables of tcmalloc by their shape: first the central lists, and then the
// others, which lie near those.

#include "heap/allocators/tcmalloc.h"

#include <stddef.h>
#include <string.h>

enum {
  FEWEST_CLASSES = 40, // Every configuration has more, up to objects of 256 KiB.
  LARGEST_OBJECT = 256 * MP_KIB,
  // The central lists fill more than this, so a search needs one page in each such stretch.
  SEARCH_STRIDE = 32 * MP_KIB,
  // All of tcmalloc's variables together are smaller than this. The page map's root is most of it.
  NEIGHBOURHOOD = 3 * MP_MIB,
  // In SizeMap, from the array of object sizes to that of span sizes. There is padding between.
  SPAN_PAGES_OFFSET = (TCMALLOC_MOST_CLASSES + 1) * sizeof(uint32_t),
};
#define LARGEST_STATIC_DATA (4096 * MP_MIB) // The limit of the usual code models.

// Whether there is a span without pages at `address`, as at the head of a list.
static bool is_list_head(struct image_cache *cache, uint64_t address) {
  return cached_word(cache, address + offsetof(struct tcmalloc_span, next)) &&
         cached_word(cache, address + offsetof(struct tcmalloc_span, previous)) &&
         !cached_word(cache, address) && !cached_word(cache, address + 8);
}

static bool is_central_list(struct image_cache *cache, uint64_t address, uint64_t size_class) {
  return cached_word(cache, address + offsetof(struct central_list, size_class)) == size_class &&
         is_list_head(cache, address + offsetof(struct central_list, full)) &&
         is_list_head(cache, address + offsetof(struct central_list, partial));
}

// Counts the central lists in an array at `start` whose elements are `stride` bytes apart.
static size_t count_central_lists(struct image_cache *cache, uint64_t start, uint64_t stride) {
  size_t count = 0;
  while (count < TCMALLOC_MOST_CLASSES && is_central_list(cache, start + count * stride, count))
    count++;
  return count;
}

// Looks for central lists in one page. With another size, they belong to an unknown version.
static enum walk_status search_page(struct image_cache *cache, uint64_t page,
                                    struct tcmalloc_tables *tables) {
  for (uint64_t at = page; at < page + CACHE_PAGE_SIZE; at += sizeof(uint64_t)) {
    const uint64_t size_class = cached_word(cache, at + offsetof(struct central_list, size_class));
    if (!size_class || size_class >= TCMALLOC_MOST_CLASSES ||
        !is_central_list(cache, at, size_class))
      continue;
    for (uint64_t stride = MP_CACHE_LINE; stride <= CACHE_PAGE_SIZE; stride += MP_CACHE_LINE) {
      tables->central_lists = at - size_class * stride;
      tables->class_count = count_central_lists(cache, tables->central_lists, stride);
      if (tables->class_count >= FEWEST_CLASSES)
        return stride == sizeof(struct central_list) ? WALK_DONE : WALK_UNKNOWN_VERSION;
    }
    break;
  }
  return WALK_ABSENT;
}

static enum walk_status find_central_lists(struct image_cache *cache,
                                           struct tcmalloc_tables *tables) {
  FOR_EACH_REGION(region, cache->image) {
    if (!is_static_data(cache->image, region))
      continue;
    for (uint64_t offset = 0; offset < mp_min(region->range.size, LARGEST_STATIC_DATA) &&
                              cached_bytes(cache, region->range.start + offset);
         offset += SEARCH_STRIDE) {
      const enum walk_status status = search_page(cache, region->range.start + offset, tables);
      tables->region = region;
      if (status != WALK_ABSENT)
        return status;
    }
  }
  return WALK_ABSENT;
}

// Where the other variables may be. The first page of .bss belongs to the region before.
static struct mp_range neighbourhood(const struct tcmalloc_tables *tables) {
  const struct mp_range region = tables->region->range;
  const uint64_t start = mp_max(mp_excess(region.start, CACHE_PAGE_SIZE),
                                mp_excess(tables->central_lists, NEIGHBOURHOOD));
  const uint64_t end = mp_min(mp_range_end(region), tables->central_lists + NEIGHBOURHOOD);
  return (struct mp_range){start, mp_excess(end, start)};
}

#define FOR_EACH_WORD(at, range)                                                                   \
  for (uint64_t at = (range).start; (at) < mp_range_end(range); (at) += sizeof(uint64_t))

// Reads SizeMap's arrays of object sizes and of span sizes, if they are at `address`. The largest
// object fills its span, which gives the size of tcmalloc's pages.
static bool read_size_classes(struct image_cache *cache, uint64_t address,
                              struct tcmalloc_tables *tables) {
  const size_t last = tables->class_count - 1;
  if (!cached_read(cache, address, tables->object_sizes, sizeof tables->object_sizes) ||
      !cached_read(cache, address + SPAN_PAGES_OFFSET, tables->span_pages,
                   sizeof tables->span_pages) ||
      tables->object_sizes[0] || tables->object_sizes[last] != LARGEST_OBJECT ||
      !mp_is_power_of_two(tables->span_pages[last]) || tables->span_pages[last] > 64)
    return false;
  tables->page_shift = mp_log2(LARGEST_OBJECT / tables->span_pages[last]);
  tables->leaf_bits = (TCMALLOC_ADDRESS_BITS - tables->page_shift + 1) / 2;
  for (size_t index = 1; index <= last; index++) {
    const uint64_t size = tables->object_sizes[index], pages = tables->span_pages[index];
    if (size <= tables->object_sizes[index - 1] || size % 8 || pages > UINT16_MAX ||
        (pages << tables->page_shift) / size - 1 >= UINT16_MAX)
      return false;
  }
  return true;
}

// Returns the address of SizeMap's array of object sizes, which begins 0, 8, 16, or returns 0.
static uint64_t find_size_classes(struct image_cache *cache, struct tcmalloc_tables *tables) {
  const struct mp_range range = neighbourhood(tables);
  FOR_EACH_WORD(at, range) {
    if (cached_word(cache, at) == (UINT64_C(16) << 32 | 8) &&
        read_size_classes(cache, at - sizeof(uint32_t), tables))
      return at - sizeof(uint32_t);
  }
  return 0;
}

// In a PageHeap the root is followed by two sets, whose size depends on the C++ library, then two
// lists for each span size up to 1 MiB, and then the statistics.
static bool read_page_heap(struct image_cache *cache, uint64_t root,
                           struct tcmalloc_tables *tables) {
  const unsigned root_bits = TCMALLOC_ADDRESS_BITS - tables->page_shift - tables->leaf_bits;
  const uint64_t lists_size = (2 * MP_MIB >> tables->page_shift) * sizeof(struct tcmalloc_span);
  tables->page_map = (struct mp_range){root, sizeof(uint64_t) << root_bits};
  const struct mp_range starts = {mp_range_end(tables->page_map), 256};
  FOR_EACH_WORD(start, starts) {
    uint64_t at = start;
    while (at < start + lists_size && is_list_head(cache, at))
      at += sizeof(struct tcmalloc_span);
    tables->system_bytes = cached_word(cache, at);
    if (at < start + lists_size || !tables->system_bytes)
      continue;
    tables->free_bytes = cached_word(cache, at + 8);
    tables->returned_bytes = cached_word(cache, at + 16);
    tables->page_heap = (struct mp_range){root, at + 24 - root};
    return true;
  }
  return false;
}

// Takes a span from a central list, and looks for the word that points to a leaf which lists it.
static bool find_page_heap(struct image_cache *cache, struct tcmalloc_tables *tables) {
  const struct mp_range range = neighbourhood(tables);
  size_t tries_left = 4; // A thread may be changing a span, but hardly several.
  for (size_t list = 2; list < 2 * tables->class_count && tries_left; list++) {
    const uint64_t head = tables->central_lists + list / 2 * sizeof(struct central_list) +
                          offsetof(struct central_list, full) +
                          list % 2 * sizeof(struct tcmalloc_span);
    const uint64_t span = cached_word(cache, head + offsetof(struct tcmalloc_span, next));
    const uint64_t page = cached_word(cache, span);
    if (span == head || !page)
      continue;
    tries_left--;
    const uint64_t in_leaf = page & ((UINT64_C(1) << tables->leaf_bits) - 1);
    FOR_EACH_WORD(at, range) {
      const uint64_t leaf = cached_word(cache, at);
      if (leaf && cached_word(cache, leaf + in_leaf * sizeof leaf) == span &&
          read_page_heap(cache, at - (page >> tables->leaf_bits) * sizeof leaf, tables))
        return true;
    }
  }
  return false;
}

// In 2.18 the page heap begins with a number of pages, its lock and a 512 KiB cache, and SizeMap
// ends with the same number and the count of classes. In 2.10 SizeMap ends with the count, and the
// lock is a variable next to it, before a flag that is true.
static bool is_page_heap_locked(struct image_cache *cache, const struct tcmalloc_tables *tables,
                                uint64_t size_classes) {
  const uint64_t tail = size_classes + SPAN_PAGES_OFFSET + sizeof tables->span_pages;
  if (cached_word(cache, tail) != tables->class_count) {
    const uint64_t lock = tables->page_map.start - 512 * MP_KIB - 8;
    return cached_word(cache, lock - 8) == cached_word(cache, tail) &&
           (uint32_t)cached_word(cache, lock);
  }
  const uint64_t lock_and_flag = cached_word(cache, tail + 8);
  return lock_and_flag >> 32 == 1 && (uint32_t)lock_and_flag;
}

// Each list of a thread cache has a copy of its object size.
static bool is_thread_cache(struct image_cache *cache, const struct tcmalloc_tables *tables,
                            uint64_t address) {
  const uint64_t first = address + offsetof(struct thread_cache, lists[0].object_size);
  const uint64_t stride = offsetof(struct thread_cache, lists[1]);
  for (size_t index = 1; index < tables->class_count; index++)
    if ((uint32_t)cached_word(cache, first + index * stride) != tables->object_sizes[index])
      return false;
  return true;
}

// Adds the thread caches that the words in `range` point to, unless they have been `seen`.
static void add_thread_caches(struct image_cache *cache, struct tcmalloc_tables *tables,
                              GHashTable *seen, struct mp_range range) {
  FOR_EACH_WORD(at, range) {
    const uint64_t address = cached_word(cache, at);
    if (address && is_thread_cache(cache, tables, address) &&
        g_hash_table_add(seen, GSIZE_TO_POINTER(address)))
      g_array_append_val(tables->thread_caches, address);
  }
}

// A global variable points to the first cache, and each links to its neighbours. This also finds
// caches of threads that have ended, which are empty.
static void find_thread_caches(struct image_cache *cache, struct tcmalloc_tables *tables) {
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  add_thread_caches(cache, tables, seen, neighbourhood(tables));
  for (guint index = 0; index < tables->thread_caches->len; index++) {
    const uint64_t address = g_array_index(tables->thread_caches, uint64_t, index);
    const size_t rest = offsetof(struct thread_cache, rest);
    add_thread_caches(cache, tables, seen,
                      (struct mp_range){address + rest, sizeof(struct thread_cache) - rest});
  }
}

// The debugging library puts headers before blocks, and keeps freed blocks in a queue.
enum walk_status find_tcmalloc_tables(struct image_cache *cache, struct tcmalloc_tables *tables) {
  bool has_library = false;
  FOR_EACH_MODULE(module, cache->image) {
    const char *name = strrchr(module->path, '/');
    if (!name || !g_str_has_prefix(name, "/libtcmalloc"))
      continue;
    if (strstr(name, "_debug"))
      return WALK_UNKNOWN_VERSION;
    has_library = true;
  }
  const enum walk_status status = find_central_lists(cache, tables);
  if (status != WALK_DONE)
    return has_library ? WALK_UNKNOWN_VERSION : status;
  const uint64_t size_classes = find_size_classes(cache, tables);
  if (!size_classes || !find_page_heap(cache, tables))
    return WALK_UNKNOWN_VERSION;
  tables->is_page_heap_locked = is_page_heap_locked(cache, tables, size_classes);
  find_thread_caches(cache, tables);
  return WALK_DONE;
}
