// Finds the chunks in glibc's tcaches and fast bins. They are free, but their headers say that they
// are in use. Each is in a singly linked list, whose link is the first word of the block.
//
// A thread's tcache is itself a chunk. It is recognized by its size and by lists that agree with
// its counts, so no thread's registers are needed.

#include "heap/allocators/glibc.h"

enum { MOST_TCACHE_BINS = 76 };

// struct tcache_perthread_struct: a count for each bin, and then the head of each bin.
static const struct tcache_layout {
  size_t bins, count_size;
  bool counts_down; // The counts are of the room that is left.
} layouts[] = {
    {SMALL_TCACHE_BINS, 1, false}, // Up to glibc 2.29.
    {SMALL_TCACHE_BINS, 2, false}, // Up to 2.41.
    {MOST_TCACHE_BINS, 2, true},
};

// A chunk has up to 32 bytes to spare: malloc leaves no remainder of 16 bytes, and glibc 2.43 adds
// the header twice.
static const struct tcache_layout *layout_for(uint64_t size) {
  for (size_t index = 0; index < MP_COUNT(layouts); index++) {
    const size_t needed = layouts[index].bins * (layouts[index].count_size + 8) + 8;
    if (size - mp_round_up(needed, CHUNK_ALIGNMENT) <= (layouts[index].counts_down ? 32 : 16))
      return &layouts[index];
  }
  return NULL;
}

bool is_tcache_size(uint64_t size) { return layout_for(size); }

// The bit for a bin in the `doubted` masks. The large bins share that of the last small one.
static uint64_t doubt_bit(size_t bin) { return UINT64_C(1) << mp_min(bin, SMALL_TCACHE_BINS - 1); }

struct list {
  uint64_t head;
  uint64_t bias; // Links point this far into a chunk: 16 in a tcache, and 0 in a fast bin.
  size_t bin;
  uint64_t longest;
};

static struct mmapped_chunk *mmapped_at(const struct glibc_walk *walk, uint64_t address) {
  return walk->mmapped->len ? bsearch(&address, walk->mmapped->data, walk->mmapped->len,
                                      sizeof(struct mmapped_chunk), compare_with_range)
                            : NULL;
}

// Whether a chunk at this address would belong in the bin.
static bool fits_bin(struct glibc_walk *walk, uint64_t chunk, size_t bin) {
  const struct saved_link *saved = find_saved_link(walk, chunk);
  if (saved)
    return bin_for(saved->size) == bin;
  return !(chunk % CHUNK_ALIGNMENT) && (segment_at(walk, chunk) || mmapped_at(walk, chunk)) &&
         bin_for(chunk_size_at(walk, chunk)) == bin;
}

static uint64_t link_of(struct glibc_walk *walk, uint64_t chunk, bool is_safe) {
  const struct saved_link *saved = find_saved_link(walk, chunk);
  const uint64_t word = saved ? saved->word : cached_word(walk->cache, chunk + CHUNK_HEADER);
  return word ^ (is_safe ? safe_linking_mask(chunk) : 0);
}

// mallinfo2() counts a chunk in a tcache as in use, and one in a fast bin as free.
static void count_cached(struct glibc_walk *walk, uint64_t chunk) {
  const struct segment *segment = segment_at(walk, chunk);
  const struct saved_link *saved = find_saved_link(walk, chunk);
  g_hash_table_add(walk->in_tcaches, GSIZE_TO_POINTER(chunk));
  if (segment)
    segment->arena->usage.cached += saved ? saved->size : chunk_size_at(walk, chunk);
}

// Counts the list's chunks, and demotes them if `frees`. Returns whether it ends properly. Cycles
// are found with Brent's algorithm.
static bool follow_list(struct glibc_walk *walk, struct list list, bool is_safe, bool frees,
                        uint64_t *length) {
  uint64_t link = list.head, remembered = 0;
  for (*length = 0; link && link != remembered && *length < list.longest && take_step(walk);) {
    const uint64_t chunk = link - list.bias;
    if (!fits_bin(walk, chunk, list.bin))
      break;
    struct mmapped_chunk *mmapped = frees ? mmapped_at(walk, chunk) : NULL;
    if (mmapped)
      mmapped->state = CHUNK_FREE;
    else if (frees)
      demote_chunk(walk, chunk, CHUNK_FREE);
    if (frees && list.bias && !mmapped)
      count_cached(walk, chunk);
    if (mp_is_power_of_two(++*length))
      remembered = link;
    link = link_of(walk, chunk, is_safe);
  }
  return !link;
}

// Whether the list uses safe-linking. It cannot end properly when it is read in the wrong way.
static bool is_safe_list(struct glibc_walk *walk, struct list list) {
  uint64_t length;
  return walk->links == LINKS_UNKNOWN ? follow_list(walk, list, true, false, &length)
                                      : walk->links == LINKS_SAFE;
}

// Demotes the chunks of a list that is known to be malloc's. Returns whether it ends properly.
static bool free_list(struct glibc_walk *walk, struct list list) {
  if (!list.head)
    return true;
  const bool is_safe = is_safe_list(walk, list);
  uint64_t length;
  const bool is_whole = follow_list(walk, list, is_safe, true, &length);
  if (is_whole)
    walk->links = is_safe ? LINKS_SAFE : LINKS_PLAIN;
  walk->is_inconsistent |= !is_whole;
  return is_whole;
}

struct tcache {
  const struct tcache_layout *layout;
  uint64_t counts[MOST_TCACHE_BINS], heads[MOST_TCACHE_BINS];
};

static uint64_t count_in(const struct tcache_layout *layout, const uint8_t *bytes, size_t bin) {
  return layout->count_size == 1 ? bytes[bin] : bytes[2 * bin] | (uint64_t)bytes[2 * bin + 1] << 8;
}

// Reads a chunk as a tcache. Returns false if a count is impossible.
static bool read_tcache(struct glibc_walk *walk, uint64_t chunk, struct tcache *tcache) {
  const struct tcache_layout *layout = tcache->layout = layout_for(chunk_size_at(walk, chunk));
  uint8_t bytes[2 * MOST_TCACHE_BINS];
  if (!layout ||
      !cached_read(walk->cache, chunk + CHUNK_HEADER, bytes, layout->bins * layout->count_size))
    return false;
  // The last large bin is empty unless a tunable says otherwise, so its room is the limit.
  const uint64_t limit = walk->lacks_globals && layout->counts_down
                             ? count_in(layout, bytes, layout->bins - 1)
                             : walk->tcache_count;
  if (layout->counts_down && walk->lacks_globals && !limit)
    return false;
  for (size_t bin = 0; bin < layout->bins; bin++) {
    const uint64_t count = count_in(layout, bytes, bin);
    if (count > limit)
      return false;
    tcache->counts[bin] = layout->counts_down ? limit - count : count;
  }
  return cached_read(walk->cache, chunk + CHUNK_HEADER + layout->bins * layout->count_size,
                     tcache->heads, layout->bins * sizeof *tcache->heads);
}

static struct list tcache_list(const struct glibc_walk *walk, const struct tcache *tcache,
                               size_t bin) {
  return (struct list){tcache->heads[bin], CHUNK_HEADER, bin, walk->tcache_count + 1};
}

enum verdict { IS_NO_TCACHE, MAY_BE_TCACHE, IS_TCACHE };

// Some bins of a true tcache may disagree with their counts: by corruption, in the middle of a
// call, or while its thread exits. Before glibc 2.42 an empty one is all zeros, like many a block.
static enum verdict judge_tcache(struct glibc_walk *walk, const struct tcache *tcache) {
  size_t agreeing = 0, empty = 0, foreign = 0;
  for (size_t bin = 0; bin < tcache->layout->bins; bin++) {
    const struct list list = tcache_list(walk, tcache, bin);
    uint64_t length;
    if (!list.head)
      empty += !tcache->counts[bin];
    else if (!fits_bin(walk, list.head - list.bias, bin))
      foreign++;
    else if (follow_list(walk, list, is_safe_list(walk, list), false, &length))
      agreeing += length == tcache->counts[bin];
  }
  if (agreeing > foreign ||
      (tcache->layout->counts_down && walk->tcache_count && empty > SMALL_TCACHE_BINS / 2))
    return IS_TCACHE;
  return foreign <= agreeing + 1 ? MAY_BE_TCACHE : IS_NO_TCACHE;
}

// Demotes a tcache and its chunks.
static void free_tcache(struct glibc_walk *walk, uint64_t chunk, const struct tcache *tcache) {
  demote_chunk(walk, chunk, CHUNK_INTERNAL);
  for (size_t bin = 0; bin < tcache->layout->bins; bin++)
    if (!free_list(walk, tcache_list(walk, tcache, bin)))
      walk->doubted_in_tcache |= doubt_bit(bin);
}

// Searches down from `end` for malloc's three thread-local variables: `tcache`, a flag that is
// false, and `thread_arena`. Frees the tcache if it is one of `candidates`.
static void search_thread_variables(struct glibc_walk *walk, GHashTable *candidates,
                                    GHashTable *arenas, uint64_t start, uint64_t end) {
  // A thread's static TLS lies at the top of its stack. Few programs have more of it than this.
  start = mp_max(start, mp_excess(end, 128 * MP_KIB));
  for (uint64_t at = mp_round_down(end, 8) - 8; at >= start && at < end; at -= 8) {
    if (!cached_bytes(walk->cache, at))
      return;
    const uint64_t word = cached_word(walk->cache, at);
    if (!word || !g_hash_table_contains(arenas, GSIZE_TO_POINTER(word)))
      continue;
    for (int64_t side = -8; side <= 8; side += 16) {
      const uint64_t chunk = cached_word(walk->cache, at + 2 * side) - CHUNK_HEADER;
      struct tcache tcache;
      if (cached_word(walk->cache, at + side) || !segment_at(walk, chunk) ||
          !is_tcache_size(chunk_size_at(walk, chunk)))
        continue;
      if (g_hash_table_remove(candidates, GSIZE_TO_POINTER(chunk)) &&
          read_tcache(walk, chunk, &tcache))
        free_tcache(walk, chunk, &tcache);
      return;
    }
  }
}

// Frees those candidates that a thread's TLS points to. The first thread's TLS is in a mapping of
// the loader, or in a static program just below the memory that malloc got from sbrk.
static void confirm_tcaches(struct glibc_walk *walk, GHashTable *candidates) {
  g_autoptr(GHashTable) arenas = g_hash_table_new(NULL, NULL);
  for (guint index = 0; index < walk->arenas->len; index++)
    g_hash_table_add(arenas,
                     GSIZE_TO_POINTER(((struct glibc_arena *)walk->arenas->pdata[index])->address));
  FOR_EACH_REGION(region, walk->image) {
    uint64_t end = mp_range_end(region->range);
    if (!is_anonymous_data(region) || !g_hash_table_size(candidates))
      continue;
    while (end > region->range.start && take_step(walk)) {
      const struct segment *segment = segment_at(walk, end - 1);
      const struct mmapped_chunk *mmapped = mmapped_at(walk, end - 1);
      if (!segment && !mmapped)
        break;
      end = segment ? segment->range.start : mmapped->mapping.start;
    }
    search_thread_variables(walk, candidates, arenas, region->range.start, end);
  }
}

void find_cached_chunks(struct glibc_walk *walk) {
  for (guint index = 0; index < walk->arenas->len; index++) {
    const struct glibc_arena *arena = walk->arenas->pdata[index];
    for (size_t bin = 0; arena->fast_bins && bin < FAST_BIN_COUNT; bin++) {
      const uint64_t head = cached_word(walk->cache, arena->fast_bins + bin * sizeof head);
      // malloc_consolidate() takes a whole list out of its bin before it frees the chunks.
      if (!free_list(walk, (struct list){head, 0, bin, UINT64_MAX}) || arena->is_entered)
        walk->doubted_in_fast_bins |= doubt_bit(bin);
    }
  }

  g_autoptr(GHashTable) candidates = g_hash_table_new(NULL, NULL);
  for (guint index = 0; index < walk->tcache_sized->len; index++) {
    const uint64_t chunk = g_array_index(walk->tcache_sized, uint64_t, index);
    struct tcache tcache;
    const enum verdict verdict =
        read_tcache(walk, chunk, &tcache) ? judge_tcache(walk, &tcache) : IS_NO_TCACHE;
    if (verdict == IS_TCACHE)
      free_tcache(walk, chunk, &tcache);
    else if (verdict == MAY_BE_TCACHE)
      g_hash_table_add(candidates, GSIZE_TO_POINTER(chunk));
  }
  confirm_tcaches(walk, candidates);
  // A core without libc's variables may lack the threads' too, so the other candidates stay open.
  for (guint index = 0; walk->lacks_globals && index < walk->tcache_sized->len; index++) {
    const uint64_t chunk = g_array_index(walk->tcache_sized, uint64_t, index);
    if (g_hash_table_contains(candidates, GSIZE_TO_POINTER(chunk)))
      demote_chunk(walk, chunk, CHUNK_UNWALKED);
  }
}

// Whether the address may be that of a chunk in a part of the heap that we do not have.
static bool may_be_missing_chunk(struct glibc_walk *walk, uint64_t chunk) {
  const struct image_region *region = image_region_at(walk->image, chunk);
  return !(chunk % CHUNK_ALIGNMENT) && region && is_anonymous_data(region) &&
         (!cached_bytes(walk->cache, chunk) || (walk->unlocated && !segment_at(walk, chunk)));
}

// Whether the chunk's first word could be a link of a list with this bias.
static bool has_link(struct glibc_walk *walk, uint64_t chunk, size_t bin, uint64_t bias) {
  for (int is_safe = walk->links == LINKS_SAFE; is_safe <= (walk->links != LINKS_PLAIN);
       is_safe++) {
    const uint64_t link = link_of(walk, chunk, is_safe);
    if (!link || fits_bin(walk, link - bias, bin) || may_be_missing_chunk(walk, link - bias))
      return true;
  }
  return false;
}

// In every version with safe-linking, the second word of a block in a tcache is a key, never 0.
bool may_be_cached(struct glibc_walk *walk, struct mp_range chunk) {
  const size_t bin = bin_for(chunk.size);
  if (walk->doubted_in_fast_bins & doubt_bit(bin) && has_link(walk, chunk.start, bin, 0))
    return true;
  return walk->doubted_in_tcache & doubt_bit(bin) &&
         (walk->links == LINKS_SAFE ? cached_word(walk->cache, chunk.start + CHUNK_HEADER + 8) != 0
                                    : bin < SMALL_TCACHE_BINS) &&
         has_link(walk, chunk.start, bin, CHUNK_HEADER);
}
