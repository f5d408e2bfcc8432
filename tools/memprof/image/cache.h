// A read cache over a process image, for code that reads many small pieces. Each image_read() is a
// system call; the cache makes one for each page, and reads ahead while the addresses ascend.
//
// Invariant: any address may be asked for. Memory that cannot be read gives a failure or zeros.
// Ownership: one thread at a time.
// Context:   the image does not change while the cache exists.
#pragma once

#include "image/image.h"

// Direct-mapped. 8 MiB hold an allocator's own tables, and are little beside a large heap.
enum { CACHE_PAGE_SIZE = MP_SMALLEST_PAGE_SIZE, CACHE_SLOTS = 2048 };

struct image_cache {
  const struct process_image *image;

  // Private.
  uint64_t tags[CACHE_SLOTS]; // The last address of the page in each slot, or 0.
  uint64_t next_page;         // The page after those that were read last,
  size_t read_ahead;          // and how many those were.
  // A long run of ascending reads goes through this window, whose pages follow the slots. So a walk
  // over a whole heap neither evicts the slots nor makes them all resident.
  struct mp_range window;
  uint8_t (*pages)[CACHE_PAGE_SIZE];
};

struct image_cache *image_cache_new(const struct process_image *image);
void image_cache_free(struct image_cache *cache);

// Private: the slow path of cached_bytes().
const void *image_cache_fill(struct image_cache *cache, uint64_t address);

// Returns the bytes from `address` to the end of its page, or NULL if they cannot be read. They are
// valid until the next use of the cache.
static inline const void *cached_bytes(struct image_cache *cache, uint64_t address) {
  const size_t slot = address / CACHE_PAGE_SIZE % CACHE_SLOTS;
  if (mp_range_holds(cache->window, address))
    return (const uint8_t *)(cache->pages + CACHE_SLOTS) + (address - cache->window.start);
  return cache->tags[slot] == (address | (CACHE_PAGE_SIZE - 1))
             ? cache->pages[slot] + address % CACHE_PAGE_SIZE
             : image_cache_fill(cache, address);
}

// Returns false, and fills `to` with zeros, unless all the bytes could be read.
bool cached_read(struct image_cache *cache, uint64_t address, void *to, size_t size);

// Returns 0 if the word cannot be read, or if `address` is not a multiple of 8.
static inline uint64_t cached_word(struct image_cache *cache, uint64_t address) {
  const uint64_t *word = address % sizeof *word ? NULL : cached_bytes(cache, address);
  return word ? *word : 0;
}
