// Follows the chunk headers through the memory of an arena, and keeps the state of each chunk.

#include "heap/allocators/glibc.h"

#include <stddef.h>

enum {
  PAGE = MP_SMALLEST_PAGE_SIZE,
  BYTES_PER_MARKS = 64 * CHUNK_ALIGNMENT,
  FENCEPOST = 16,          // The size of the dummy chunks that end a segment without the top chunk.
  MOST_SEGMENTS = 1 << 17, // Keeps insertion into the sorted array quick. 8 TiB in 64 MiB heaps.
};
#define HEAP_MAX_SIZE (64 * MP_MIB)
#define MOST_BYTES (UINT64_C(1) << 42) // 4 TiB. Memory past this limit is left unwalked.

// The start of struct heap_info.
struct heap_header {
  uint64_t arena, previous, size;
};

const struct segment *segment_at(const struct glibc_walk *walk, uint64_t address) {
  return walk->segments->len ? bsearch(&address, walk->segments->data, walk->segments->len,
                                       sizeof(struct segment), compare_with_range)
                             : NULL;
}

// The index of the first segment that ends after `address`.
static guint segment_index(const struct glibc_walk *walk, uint64_t address) {
  guint low = 0, high = walk->segments->len;
  while (low < high) {
    const guint middle = (low + high) / 2;
    if (mp_range_end(g_array_index(walk->segments, struct segment, middle).range) <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// The marks never move, so those within a large chunk stay untouched and take no memory. Each
// segment rounds its marks up. Saved links get at most an eighth of the heap's size.
void reserve_chunk_marks(struct glibc_walk *walk) {
  uint64_t bytes = 0;
  for (guint index = 0; index < walk->arenas->len; index++)
    bytes += mp_min(((struct glibc_arena *)walk->arenas->pdata[index])->system_mem, MOST_BYTES);
  bytes = mp_min(bytes, mp_min(walk_step_limit(walk->image) * sizeof(uint64_t), MOST_BYTES));
  mp_list_reserve(&walk->marks, bytes / BYTES_PER_MARKS + MOST_SEGMENTS,
                  sizeof(struct chunk_marks));
  mp_list_reserve(&walk->saved_links, mp_min(bytes / 64, INT32_MAX), sizeof(struct saved_link));
}

// How far a new segment at `start` can reach. It is at most `start` if there can be none.
static uint64_t room_from(const struct glibc_walk *walk, uint64_t start) {
  const guint next = segment_index(walk, start);
  if (walk->segments->len >= MOST_SEGMENTS || !image_region_at(walk->image, start))
    return start;
  const size_t marks_left = walk->marks.room / sizeof(struct chunk_marks) - walk->marks.count;
  const uint64_t end = start + marks_left * BYTES_PER_MARKS;
  return next == walk->segments->len
             ? end
             : mp_min(end, g_array_index(walk->segments, struct segment, next).range.start);
}

// Returns the marks for a chunk of the segment, and its bit in them. NULL when out of memory.
static inline struct chunk_marks *marks_of(struct glibc_walk *walk, const struct segment *segment,
                                           uint64_t chunk, uint64_t *bit) {
  const uint64_t offset = chunk - segment->range.start;
  const size_t index = segment->first_marks + offset / BYTES_PER_MARKS;
  if (index >= walk->marks.count &&
      !mp_list_add(&walk->marks, index + 1 - walk->marks.count, sizeof(struct chunk_marks)))
    return NULL;
  *bit = UINT64_C(1) << offset / CHUNK_ALIGNMENT % 64;
  return (struct chunk_marks *)walk->marks.items + index;
}

static inline void set_state(struct chunk_marks *marks, uint64_t bit, enum chunk_state state) {
  marks->starts |= bit;
  marks->low = (marks->low & ~bit) | (state & 1 ? bit : 0);
  marks->high = (marks->high & ~bit) | (state & 2 ? bit : 0);
}

static enum chunk_state state_of(const struct chunk_marks *marks, uint64_t bit) {
  return (marks->low & bit ? 1 : 0) | (marks->high & bit ? 2 : 0);
}

// Records a chunk. Does nothing without a segment.
static inline void mark(struct glibc_walk *walk, const struct segment *segment, uint64_t chunk,
                        enum chunk_state state) {
  uint64_t bit;
  struct chunk_marks *marks = segment ? marks_of(walk, segment, chunk, &bit) : NULL;
  if (marks)
    set_state(marks, bit, state);
}

// Whether a link could lead to a chunk, or end a list.
static bool is_plausible_link(const struct glibc_walk *walk, uint64_t link) {
  return !link || (!(link % CHUNK_ALIGNMENT) && image_region_at(walk->image, link));
}

// Saves the first word of a small block if it may be a link of a fast bin, and there is room.
static void save_link(struct glibc_walk *walk, const struct segment *segment, uint64_t chunk,
                      uint64_t size) {
  const uint64_t word = cached_word(walk->cache, chunk + CHUNK_HEADER);
  const size_t index = walk->saved_links.count;
  if (word >> 48 || (index + 1) * sizeof(struct saved_link) > walk->saved_links.room ||
      !(is_plausible_link(walk, word ^ safe_linking_mask(chunk)) ||
        (walk->links != LINKS_SAFE && word && is_plausible_link(walk, word))))
    return;
  uint64_t bit;
  struct chunk_marks *marks = marks_of(walk, segment, chunk, &bit);
  if (!marks)
    return;
  if (!marks->link_count++)
    marks->first_link = (uint32_t)index;
  MP_LIST_APPEND(&walk->saved_links, struct saved_link, word, mp_log2(bit), size);
}

const struct saved_link *find_saved_link(struct glibc_walk *walk, uint64_t chunk) {
  const struct segment *segment = chunk % CHUNK_ALIGNMENT ? NULL : segment_at(walk, chunk);
  uint64_t bit;
  const struct chunk_marks *marks = segment ? marks_of(walk, segment, chunk, &bit) : NULL;
  const struct saved_link *links = walk->saved_links.items;
  for (size_t index = 0; marks && index < marks->link_count; index++)
    if (links[marks->first_link + index].place == mp_log2(bit))
      return &links[marks->first_link + index];
  return NULL;
}

void demote_chunk(struct glibc_walk *walk, uint64_t chunk, enum chunk_state state) {
  const struct segment *segment = segment_at(walk, chunk);
  uint64_t bit;
  struct chunk_marks *marks = segment ? marks_of(walk, segment, chunk, &bit) : NULL;
  if (marks && state_of(marks, bit) == CHUNK_LIVE)
    set_state(marks, bit, state);
}

void for_each_chunk(const struct glibc_walk *walk, const struct segment *segment,
                    chunk_visitor *visit, void *context) {
  const struct chunk_marks *marks = (struct chunk_marks *)walk->marks.items + segment->first_marks;
  uint64_t chunk = segment->range.start;
  enum chunk_state state = CHUNK_UNWALKED;
  for (uint64_t offset = 0; offset < segment->range.size; offset += BYTES_PER_MARKS, marks++)
    for (uint64_t starts = marks->starts; starts; starts &= starts - 1) {
      const uint64_t next =
          segment->range.start + offset + (uint64_t)__builtin_ctzl(starts) * CHUNK_ALIGNMENT;
      if (next > chunk)
        visit(context, (struct mp_range){chunk, next - chunk}, state);
      chunk = next;
      state = state_of(marks, starts & -starts);
    }
  visit(context, (struct mp_range){chunk, mp_range_end(segment->range) - chunk}, state);
}

// The address at which a bin would be a chunk. Its list begins and ends there.
static uint64_t bin_head(const struct glibc_arena *arena, size_t bin) {
  return arena->fields + offsetof(struct arena_fields, bins) + bin * 16 - CHUNK_HEADER;
}

// Adds a chunk's two links to the checksum. Each link cancels out with the link that leads back.
// This checks the bins without following them, which would read the heap in random order.
static void add_links(struct glibc_walk *walk, struct glibc_arena *arena, uint64_t chunk) {
  const uint64_t forward = cached_word(walk->cache, chunk + 16);
  const uint64_t back = cached_word(walk->cache, chunk + 24);
  arena->link_sum +=
      mp_hash_word(mp_hash_word(0, chunk), forward) - mp_hash_word(mp_hash_word(0, back), chunk);
}

static int compare_addresses(const void *left, const void *right) {
  const uint64_t first = *(const uint64_t *)left, second = *(const uint64_t *)right;
  return (first > second) - (first < second);
}

// Follows each bin in both directions, for as long as the next chunk links back.
static const GArray *list_bin_chunks(struct glibc_walk *walk, struct glibc_arena *arena) {
  if (arena->bin_chunks)
    return arena->bin_chunks;
  arena->bin_chunks = g_array_new(false, false, sizeof(uint64_t));
  for (size_t bin = 0; bin < BIN_COUNT; bin++) {
    const uint64_t head = bin_head(arena, bin);
    uint64_t next = 0;
    for (uint64_t link = 16; link <= 24 && next != head; link += 8)
      for (uint64_t chunk = head;
           (next = cached_word(walk->cache, chunk + link)) != head && !(next % CHUNK_ALIGNMENT) &&
           cached_word(walk->cache, next + 40 - link) == chunk && take_step(walk);
           chunk = next)
        g_array_append_val(arena->bin_chunks, next);
  }
  g_array_sort(arena->bin_chunks, compare_addresses);
  return arena->bin_chunks;
}

// Returns the first address after `broken` that is known to be a chunk, or `limit`. Searching for a
// header would not do, since freed memory is full of old headers.
static uint64_t next_known_chunk(struct glibc_walk *walk, struct glibc_arena *arena,
                                 uint64_t broken, uint64_t limit) {
  const GArray *chunks = list_bin_chunks(walk, arena);
  guint low = 0, high = chunks->len;
  while (low < high) {
    const guint middle = (low + high) / 2;
    if (g_array_index(chunks, uint64_t, middle) <= broken)
      low = middle + 1;
    else
      high = middle;
  }
  if (low < chunks->len)
    limit = mp_min(limit, g_array_index(chunks, uint64_t, low));
  return arena->top > broken && !(arena->top % CHUNK_ALIGNMENT) ? mp_min(limit, arena->top) : limit;
}

// Returns the end of the segment if `chunk` is its top chunk or its first fencepost, and else 0. A
// heap ends with a fencepost and a header of size 0, and main memory with two or three fenceposts.
static inline uint64_t segment_end_at(struct glibc_walk *walk, const struct glibc_arena *arena,
                                      uint64_t chunk, uint64_t header, uint64_t limit) {
  const uint64_t size = header & ~(uint64_t)CHUNK_FLAGS;
  if (chunk == arena->top)
    return size >= SMALLEST_CHUNK && size <= limit - chunk && !(size % CHUNK_ALIGNMENT) &&
                   (arena->is_main ? !((chunk + size) % PAGE) : chunk + size == limit)
               ? chunk + size
               : 0;
  if (size > SMALLEST_CHUNK || size < FENCEPOST || header & (IS_MMAPPED | NON_MAIN_ARENA))
    return 0;
  if (!arena->is_main)
    return chunk + size + CHUNK_HEADER == limit && !chunk_size_at(walk, chunk + size) ? limit : 0;
  const uint64_t end = mp_round_up(chunk + SMALLEST_CHUNK, PAGE);
  return size == FENCEPOST && end - chunk <= UINT64_C(3) * FENCEPOST && end <= limit &&
                 chunk_size_at(walk, end - FENCEPOST) == FENCEPOST
             ? end
             : 0;
}

// Whether the header gives a size that leaves room for another header before `limit`.
static inline bool is_sound(uint64_t chunk, uint64_t header, uint64_t limit) {
  const uint64_t size = header & ~(uint64_t)CHUNK_FLAGS;
  return size >= SMALLEST_CHUNK && !(size % CHUNK_ALIGNMENT) && !(header & IS_MMAPPED) &&
         size < limit - chunk;
}

// Follows the headers from `*at`, and records the chunks if there is a `segment`. Returns the
// segment's end, or 0 with `*at` at the first chunk that cannot be trusted. Only the next header
// tells whether a chunk is in use, so that header must be sound too.
static uint64_t follow_chunks(struct glibc_walk *walk, struct glibc_arena *arena,
                              const struct segment *segment, uint64_t *at, uint64_t limit) {
  const uint64_t arena_flag = arena->is_main ? 0 : NON_MAIN_ARENA;
  uint64_t chunk = *at, header = cached_word(walk->cache, chunk + 8);
  uint64_t end = segment_end_at(walk, arena, chunk, header, limit);
  while (!end && chunk != arena->top && is_sound(chunk, header, limit) && take_step(walk)) {
    const uint64_t size = header & ~(uint64_t)CHUNK_FLAGS, next = chunk + size;
    const uint64_t next_header = cached_word(walk->cache, next + 8);
    const bool is_used = next_header & PREV_INUSE;
    if (is_used ? (header & NON_MAIN_ARENA) != arena_flag : cached_word(walk->cache, next) != size)
      break;
    end = segment_end_at(walk, arena, next, next_header, limit);
    if (!end && (next == arena->top || !is_sound(next, next_header, limit)))
      break;
    mark(walk, segment, chunk, is_used ? CHUNK_LIVE : CHUNK_FREE);
    if (segment && !is_used)
      add_links(walk, arena, chunk);
    else if (segment && is_tcache_size(size))
      g_array_append_val(walk->tcache_sized, chunk);
    else if (segment && size <= LARGEST_FAST_CHUNK && arena->used_fast_bins >> bin_for(size) & 1)
      save_link(walk, segment, chunk, size);
    chunk = next;
    header = next_header;
  }
  mark(walk, segment, chunk,
       !end                  ? CHUNK_UNWALKED
       : chunk == arena->top ? CHUNK_FREE
                             : CHUNK_INTERNAL);
  *at = chunk;
  return end;
}

// Adds the segment that begins at `start`, has its first chunk at `chunk`, and ends at `limit` or
// before. Returns its end, or 0 if there is no room for it.
static uint64_t add_segment(struct glibc_walk *walk, struct glibc_arena *arena, uint64_t start,
                            uint64_t chunk, uint64_t limit) {
  limit = mp_round_down(mp_min(limit, room_from(walk, start)), CHUNK_ALIGNMENT);
  if (chunk < start || chunk >= limit)
    return 0;
  struct segment segment = {{start, 0}, arena, walk->marks.count};
  mark(walk, &segment, start, CHUNK_INTERNAL);
  uint64_t end, bit;
  while (!(end = follow_chunks(walk, arena, &segment, &chunk, limit))) {
    walk->is_inconsistent = true;
    walk->doubted_in_tcache = UINT64_MAX; // A tcache may lie in the part that is skipped.
    if ((end = chunk = next_known_chunk(walk, arena, chunk, limit)) == limit)
      break;
  }
  if (!marks_of(walk, &segment, end - 1, &bit))
    return 0;
  segment.range.size = end - start;
  g_array_insert_val(walk->segments, segment_index(walk, start), segment);
  arena->found += end - start;
  return end;
}

// Whether a segment of a main arena begins at `start`. Its memory came fresh from the kernel, so
// the first word is 0, and its headers must lead exactly to fenceposts or to the top chunk.
static bool is_main_segment(struct glibc_walk *walk, struct glibc_arena *arena, uint64_t start) {
  if ((cached_word(walk->cache, start + 8) & CHUNK_FLAGS) != PREV_INUSE ||
      cached_word(walk->cache, start) || chunk_size_at(walk, start) < SMALLEST_CHUNK)
    return false;
  const uint64_t limit = room_from(walk, start);
  return limit > start && follow_chunks(walk, arena, NULL, &start, limit);
}

bool try_main_segment(struct glibc_walk *walk, uint64_t start) {
  for (guint index = 0; index < walk->arenas->len && take_step(walk); index++) {
    struct glibc_arena *arena = walk->arenas->pdata[index];
    if (arena->is_main && !arena->is_contiguous && arena->found < arena->system_mem &&
        is_main_segment(walk, arena, start))
      return add_segment(walk, arena, start, start, UINT64_MAX);
  }
  return false;
}

// When the program calls sbrk itself, malloc goes on after the program's memory, and counts that in
// `system_mem`. Adds the segments between `end` and `limit`, and returns the end of the last one.
static uint64_t add_segments_after_gaps(struct glibc_walk *walk, struct glibc_arena *arena,
                                        uint64_t end, uint64_t limit) {
  for (uint64_t at = end; at < limit && cached_bytes(walk->cache, at) && take_step(walk);) {
    const struct segment *known = at % PAGE ? NULL : segment_at(walk, at);
    const uint64_t next = known ? mp_range_end(known->range)
                          : is_main_segment(walk, arena, at)
                              ? add_segment(walk, arena, at, at, UINT64_MAX)
                              : 0;
    if (next) {
      arena->found += at - end;
      end = next;
    }
    at = next ?: at + CHUNK_ALIGNMENT;
  }
  return end;
}

static void walk_main_arena(struct glibc_walk *walk, struct glibc_arena *arena) {
  const uint64_t start = mp_round_up(arena->sbrk_base, CHUNK_ALIGNMENT);
  const struct image_region *region = image_region_at(walk->image, start);
  if (!region)
    return;
  // Without a known end, a first segment that is corrupt is taken to end with its region.
  const uint64_t limit = arena->is_contiguous ? arena->sbrk_base + arena->system_mem
                         : is_main_segment(walk, arena, start) ? UINT64_MAX
                                                               : mp_range_end(region->range);
  const uint64_t end = add_segment(walk, arena, start, start, limit);
  arena->found += start - arena->sbrk_base;
  if (end && arena->is_contiguous)
    add_segments_after_gaps(walk, arena, end, limit);
}

// A heap is aligned to its greatest size. With glibc.malloc.hugetlb=2, that was four huge pages
// before glibc 2.43. If the top chunk is in no heap, this returns the arena's first.
static uint64_t find_last_heap(struct glibc_walk *walk, const struct glibc_arena *arena) {
  const uint64_t alignments[] = {HEAP_MAX_SIZE, 4 * arena->huge_page_size};
  for (size_t index = 0; index < MP_COUNT(alignments); index++) {
    const uint64_t heap = mp_round_down(arena->top, alignments[index]);
    struct heap_header header;
    if (cached_read(walk->cache, heap, &header, sizeof header) && header.arena == arena->address &&
        arena->top - heap < header.size)
      return heap;
  }
  return mp_round_down(arena->address, PAGE);
}

void walk_glibc_arena(struct glibc_walk *walk, struct glibc_arena *arena) {
  if (arena->is_main) {
    walk_main_arena(walk, arena);
    return;
  }
  const uint64_t header_size = arena->address % PAGE, first_heap = arena->address - header_size;
  const uint64_t largest = mp_max(HEAP_MAX_SIZE, 4 * arena->huge_page_size);
  struct heap_header header;
  for (uint64_t heap = find_last_heap(walk, arena);; heap = header.previous) {
    const uint64_t chunk =
        heap == first_heap
            ? mp_round_up(arena->fields + sizeof(struct arena_fields), CHUNK_ALIGNMENT)
            : heap + header_size;
    const bool is_added = !(heap % PAGE) &&
                          cached_read(walk->cache, heap, &header, sizeof header) &&
                          header.arena == arena->address && header.size <= largest &&
                          add_segment(walk, arena, heap, chunk, heap + header.size);
    if (heap == first_heap)
      return;
    if (!is_added)
      header.previous = first_heap;
  }
}

void check_glibc_arena(struct glibc_walk *walk, struct glibc_arena *arena) {
  const uint64_t start = mp_round_up(arena->sbrk_base, CHUNK_ALIGNMENT);
  const struct segment *first = arena->is_main ? segment_at(walk, start) : NULL;
  if (first && !arena->is_contiguous && arena->found < arena->system_mem)
    add_segments_after_gaps(walk, arena, mp_range_end(first->range),
                            mp_range_end(image_region_at(walk->image, first->range.start)->range));
  if (arena->found < arena->system_mem) {
    walk->unlocated += mp_min(arena->system_mem - arena->found, MOST_BYTES);
    walk->is_inconsistent = true;
    walk->doubted_in_tcache = UINT64_MAX;
  }

  for (size_t bin = 0; bin < BIN_COUNT; bin++)
    add_links(walk, arena, bin_head(arena, bin));
  if (!arena->link_sum)
    return;
  // A chunk that malloc is splitting or merging can be in a bin and look live.
  walk->is_inconsistent = true;
  const GArray *chunks = list_bin_chunks(walk, arena);
  for (guint index = 0; index < chunks->len; index++)
    demote_chunk(walk, g_array_index(chunks, uint64_t, index), CHUNK_UNWALKED);
}
