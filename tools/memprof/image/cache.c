#include "image/cache.h"

#include <glib.h>
#include <string.h>

// At 128 KiB a read, the cost of the system call is lost in the cost of copying.
enum { MOST_READ_AHEAD = 32 };

struct image_cache *image_cache_new(const struct process_image *image) {
  struct image_cache *cache = g_new0(struct image_cache, 1);
  cache->image = image;
  cache->pages = g_malloc_n(CACHE_SLOTS + MOST_READ_AHEAD, CACHE_PAGE_SIZE);
  return cache;
}

void image_cache_free(struct image_cache *cache) {
  g_free(cache->pages);
  g_free(cache);
}

// Reading ahead ends with the region, since reading the next one may have a cost for the process.
const void *image_cache_fill(struct image_cache *cache, uint64_t address) {
  const uint64_t page = mp_round_down(address, CACHE_PAGE_SIZE);
  const struct image_region *region = image_region_at(cache->image, page);
  if (!region)
    return NULL;
  size_t count = page == cache->next_page ? mp_min(2 * cache->read_ahead, MOST_READ_AHEAD) : 1;
  const bool is_long_run = count == MOST_READ_AHEAD;
  const size_t slot = is_long_run ? CACHE_SLOTS : page / CACHE_PAGE_SIZE % CACHE_SLOTS;
  count = mp_min(count, (mp_range_end(region->range) - page) / CACHE_PAGE_SIZE);
  count = mp_max(1, is_long_run ? count : mp_min(count, CACHE_SLOTS - slot));
  const ssize_t size =
      cache->image->read(cache->image, page, cache->pages[slot], count * CACHE_PAGE_SIZE);
  const size_t filled = size < 0 ? 0 : (size_t)size / CACHE_PAGE_SIZE;
  if (is_long_run)
    cache->window = (struct mp_range){page, filled * CACHE_PAGE_SIZE};
  for (size_t index = 0; index < count && !is_long_run; index++)
    cache->tags[slot + index] = index < filled ? page + (index + 1) * CACHE_PAGE_SIZE - 1 : 0;
  cache->next_page = page + filled * CACHE_PAGE_SIZE;
  cache->read_ahead = filled;
  return filled ? cache->pages[slot] + address % CACHE_PAGE_SIZE : NULL;
}

bool cached_read(struct image_cache *cache, uint64_t address, void *to, size_t size) {
  for (size_t done = 0; done < size;) {
    const void *bytes = cached_bytes(cache, address + done);
    if (!bytes) {
      memset(to, 0, size);
      return false;
    }
    const size_t part = mp_min(size - done, CACHE_PAGE_SIZE - (address + done) % CACHE_PAGE_SIZE);
    memcpy((char *)to + done, bytes, part);
    done += part;
  }
  return true;
}
