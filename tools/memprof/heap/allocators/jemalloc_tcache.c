// Finds the tcache of every thread, and lists the blocks in them.
//
// A tcache has a bin for each size class, and a bin is a stack of pointers. All the stacks of a
// tcache lie side by side in one block, which jemalloc allocates from itself.
#include "heap/allocators/jemalloc.h"

#include <pthread.h>

enum {
  BIN_SIZE = 24,
  MOST_BINS = 256,       // A size class is a byte.
  MOST_SLOTS = 8191,     // Of one bin: 5.3 keeps 16 bits of each address.
  OLD_FIRST_SLOTS = 200, // Of the first bin, before 5.3.
  // The tcache and the link to the next thread are within this many bytes of a thread's data.
  THREAD_DATA_REACH = 2048,
  // The frames of a refill or flush, in which a bin's address may have been saved.
  FRAMES_SIZE = 1024,
};

// In 5.3 these words are before and after the stacks. 5.3.1 ends them with `leading_mark` + 1.
static const uint64_t leading_mark = 0x7a7a7a7a7a7a7a7a, trailing_mark = 0xa7a7a7a7a7a7a7a7;

struct search {
  struct jemalloc *heap;
  bool is_before_5_3;
  unsigned small_classes;
  GHashTable *found;   // The addresses of the tcaches.
  bool suspects_all;   // A lock is held, and the threads' registers are not known.
  uint64_t slots_left; // See walk_step_limit().
};

// A bin in either layout. Its stack grows down from `end`, and `top` is its newest entry.
struct bin {
  uint64_t address, start, top, end;
};

static void add_exception(struct search *search, uint64_t address, enum jemalloc_block_kind kind) {
  const struct jemalloc_exception exception = {address, kind};
  g_array_append_val(search->heap->exceptions, exception);
}

// A refill writes into an empty stack before it moves the top, and a flush frees blocks before it
// moves the top. So the blocks of a bin that a thread is using are neither live nor free for sure.
static void read_bin(struct search *search, struct bin bin) {
  const bool is_in_use =
      search->suspects_all ||
      points_into(search->heap->in_use, (struct mp_range){bin.address, BIN_SIZE}) ||
      points_into(search->heap->in_use, (struct mp_range){bin.start, bin.end - bin.start});
  search->heap->is_busy |= is_in_use;
  const uint64_t first = is_in_use && bin.top == bin.end ? bin.start : bin.top;
  for (uint64_t slot = first; slot < bin.end && search->slots_left; slot += 8) {
    search->slots_left--;
    const uint64_t block = cached_word(search->heap->cache, slot);
    if (block)
      add_exception(search, block, is_in_use ? JEMALLOC_UNCERTAIN : JEMALLOC_CACHED);
    else if (slot >= bin.top && !is_in_use) {
      const struct mp_range stack = {bin.start, bin.end - bin.start};
      g_array_append_val(search->heap->broken, stack);
      return;
    }
  }
}

// Reads the bins of 5.3, whose stacks begin at `stacks`. Returns false if they are corrupt.
static bool read_bins(struct search *search, uint64_t bins, uint64_t stacks) {
  struct image_cache *cache = search->heap->cache;
  uint64_t start = stacks + 8;
  for (uint64_t index = 0; index < MOST_BINS; index++) {
    if (cached_word(cache, start) == trailing_mark || cached_word(cache, start) == leading_mark + 1)
      return true;
    struct {
      uint64_t top, requests;
      uint16_t low_water, full, empty; // The low bits of addresses.
    } raw;
    const uint64_t address = bins + index * BIN_SIZE;
    if (!cached_read(cache, address, &raw, sizeof raw))
      return false;
    if (raw.full == raw.empty) // The bin is disabled.
      continue;
    const struct bin bin = {address, start, raw.top, start + (uint16_t)(raw.empty - start)};
    if (bin.top < bin.start || bin.top > bin.end || (bin.top | bin.end) % 8)
      return false;
    read_bin(search, bin);
    start = bin.end;
  }
  return false;
}

// Reads a tcache of 5.3, given its tcache_slow_t. That has the links at its start, then the arena,
// and at its end the stacks and the tcache_t, which points back. Returns the link's address, or 0.
static uint64_t read_tcache(struct search *search, uint64_t slow) {
  enum { ARENA_OFFSET = 40, MOST_SIZE = 512 };
  struct image_cache *cache = search->heap->cache;
  if (!jemalloc_is_metadata(search->heap, cached_word(cache, slow + ARENA_OFFSET)))
    return 0;
  for (uint64_t field = slow + ARENA_OFFSET + 8; field < slow + MOST_SIZE; field += 8) {
    const uint64_t stacks = cached_word(cache, field), fast = cached_word(cache, field + 8);
    // The two parts are in one thread's data, or in one block.
    if (fast - slow + (64 << 10) > 128 << 10 || cached_word(cache, fast) != slow ||
        !is_writable_address(cache->image, stacks) ||
        (cached_bytes(cache, stacks) && cached_word(cache, stacks) != leading_mark))
      continue;
    g_hash_table_add(search->found, GSIZE_TO_POINTER(slow));
    add_exception(search, stacks, JEMALLOC_METADATA);
    if (!read_bins(search, fast + 8, stacks)) {
      const struct mp_range range = {stacks, MP_SMALLEST_PAGE_SIZE};
      g_array_append_val(search->heap->broken, range);
    }
    return slow;
  }
  return 0;
}

// Decodes a bin from before 5.3, whose stack begins at `start`. Returns false if it is none.
static bool decode_old_bin(const struct search *search, uint64_t address, uint64_t start,
                           struct bin *bin) {
  const uint64_t count = cached_word(search->heap->cache, address) >> 32;
  const uint64_t end = cached_word(search->heap->cache, address + 16);
  *bin = (struct bin){address, start, end - 8 * count, end};
  return end > start && end % 8 == 0 && (end - start) / 8 <= MOST_SLOTS &&
         count <= (end - start) / 8;
}

// Reads a tcache from before 5.3. It has the small bins near its start, then the links, the arena,
// a byte for each small bin, and the large bins. Returns the link's address, or 0.
static uint64_t read_old_tcache(struct search *search, uint64_t tcache) {
  enum { BINS_OFFSET = 16, ARENA_REACH = 96 };
  struct image_cache *cache = search->heap->cache;
  const uint64_t bins = tcache + BINS_OFFSET;
  const uint64_t link = bins + (uint64_t)search->small_classes * BIN_SIZE;
  const uint64_t stacks = cached_word(cache, bins + 16) - UINT64_C(8) * OLD_FIRST_SLOTS;
  struct bin bin = {.end = stacks};
  for (uint64_t address = bins; address < link; address += BIN_SIZE)
    if (!decode_old_bin(search, address, bin.end, &bin))
      return 0;
  uint64_t arena = link + 16;
  while (!jemalloc_is_metadata(search->heap, cached_word(cache, arena)))
    if ((arena += 8) > link + ARENA_REACH)
      return 0;
  g_hash_table_add(search->found, GSIZE_TO_POINTER(tcache));
  add_exception(search, stacks, JEMALLOC_METADATA);
  const uint64_t large_bins = mp_round_up(arena + 12 + search->small_classes, 8);
  bin.end = stacks;
  for (uint64_t index = 0; index < MOST_BINS; index++) {
    const uint64_t address = index < search->small_classes
                                 ? bins + index * BIN_SIZE
                                 : large_bins + (index - search->small_classes) * BIN_SIZE;
    if (!decode_old_bin(search, address, bin.end, &bin))
      break;
    read_bin(search, bin);
  }
  return link;
}

// Reads the tcache at `address`, if there is one, and the others in its arena's ring.
static void read_ring(struct search *search, uint64_t address) {
  while (address && address % 8 == 0 &&
         !g_hash_table_contains(search->found, GSIZE_TO_POINTER(address))) {
    const uint64_t link =
        search->is_before_5_3 ? read_old_tcache(search, address) : read_tcache(search, address);
    address = link ? cached_word(search->heap->cache, link) : 0;
  }
}

// Whether `address` could be in a thread's data, as opposed to a module or a base block.
static bool may_be_thread_data(const struct jemalloc *heap, uint64_t address) {
  return address % 8 == 0 && is_writable_address(heap->cache->image, address) &&
         !jemalloc_is_metadata(heap, address) && !mp_range_holds(heap->module->range, address);
}

// Looks for the tcache in the data of a thread (tsd_t). Returns false if it has none.
static bool read_thread_data(struct search *search, uint64_t data) {
  const size_t count = g_hash_table_size(search->found);
  for (uint64_t offset = 0; offset < THREAD_DATA_REACH; offset += 8)
    read_ring(search, data + offset);
  return g_hash_table_size(search->found) > count;
}

// Arenas list their tcaches only in a build with statistics. But since 5.2 a global points to a
// doubly linked ring of the data of all threads.
static void read_thread_ring(struct search *search) {
  struct image_cache *cache = search->heap->cache;
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  FOR_EACH_STATIC_WORD(word, cache, search->heap->module) {
    if (!may_be_thread_data(search->heap, word.value))
      continue;
    for (uint64_t offset = 0; offset < THREAD_DATA_REACH; offset += 8)
      for (uint64_t data = word.value;;) {
        const uint64_t next = cached_word(cache, data + offset);
        if (!may_be_thread_data(search->heap, next) ||
            cached_word(cache, next + offset + 8) != data ||
            !g_hash_table_add(seen, GSIZE_TO_POINTER(data + offset)))
          break;
        // The program's own rings may be long. One of its first members would have a tcache.
        if (!read_thread_data(search, data) && !g_hash_table_size(search->found) &&
            data != word.value)
          break;
        data = next;
      }
  }
}

// Reads the tcaches that the program has made with mallctl(). A global points to their array.
static void read_explicit_tcaches(struct search *search) {
  enum { MOST_EXPLICIT = 4094 };
  struct image_cache *cache = search->heap->cache;
  FOR_EACH_STATIC_WORD(word, cache, search->heap->module) {
    if (!jemalloc_is_metadata(search->heap, word.value))
      continue;
    for (uint64_t index = 0; index < MOST_EXPLICIT && search->slots_left; index++) {
      search->slots_left--;
      const uint64_t tcache = cached_word(cache, word.value + 8 * index);
      if (tcache && may_be_thread_data(search->heap, tcache))
        read_ring(search, search->is_before_5_3 ? tcache : cached_word(cache, tcache));
    }
  }
}

// Whether a locked pthread mutex of jemalloc's is at `at`. That has a lock word of 1 or 2, a count
// of 0, the owner's thread id, 1 as the number of users, its kind, and no links. Beside it jemalloc
// has a flag that it is locked (since 5.2), or the owner's data (in a build with statistics).
static bool is_locked_mutex(struct image_cache *cache, uint64_t at) {
  enum { MOST_THREAD_ID = 1 << 22 };
  if (cached_word(cache, at) - 1 >= 2)
    return false;
  const uint32_t kind = (uint32_t)cached_word(cache, at + 16);
  return cached_word(cache, at + 8) - (UINT64_C(1) << 32) - 1 < MOST_THREAD_ID &&
         (kind == PTHREAD_MUTEX_NORMAL || kind == PTHREAD_MUTEX_ADAPTIVE_NP) &&
         !cached_word(cache, at + 24) && !cached_word(cache, at + 32) &&
         (cached_word(cache, at + 40) == 1 || cached_word(cache, at - 8) == 1 ||
          is_writable_address(cache->image, cached_word(cache, at - 16)));
}

static bool has_locked_mutex(const struct jemalloc *heap) {
  for (size_t index = 0; index < heap->first_blocks->len; index++) {
    const struct mp_range block = g_array_index(heap->first_blocks, struct mp_range, index);
    for (uint64_t at = block.start; at < mp_range_end(block); at += 8)
      if (is_locked_mutex(heap->cache, at))
        return true;
  }
  return false;
}

size_t jemalloc_read_tcaches(struct jemalloc *heap, bool is_before_5_3, unsigned small_classes) {
  const struct process_image *image = heap->cache->image;
  heap->is_busy = heap->may_be_changing && has_locked_mutex(heap);
  g_autoptr(GHashTable) found = g_hash_table_new(NULL, NULL);
  heap->in_use = words_in_use(heap->cache, heap->module, FRAMES_SIZE, heap->is_busy);
  struct search search = {.heap = heap,
                          .is_before_5_3 = is_before_5_3,
                          .small_classes = small_classes,
                          .found = found,
                          .suspects_all = heap->is_busy && !heap->in_use->len,
                          .slots_left = walk_step_limit(image)};
  for (size_t index = 0; index < heap->first_blocks->len; index++) {
    const struct mp_range block = g_array_index(heap->first_blocks, struct mp_range, index);
    for (uint64_t at = block.start; at < mp_range_end(block); at += 8) {
      const uint64_t word = cached_word(heap->cache, at);
      if (word && may_be_thread_data(heap, word))
        read_ring(&search, word);
    }
  }
  if (!g_hash_table_size(found)) {
    read_thread_ring(&search);
    if (g_hash_table_size(found))
      read_explicit_tcaches(&search);
  }
  g_array_sort(heap->exceptions, compare_first_words);
  return g_hash_table_size(found);
}
