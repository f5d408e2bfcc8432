// Whatever a process image holds, every allocator walker ends and stays in bounds, and the blocks
// that it reports lie in the image's address range and do not overlap.
//
// Random bytes would never pass for a heap. So the image is a small sound heap of one allocator
// that this file builds, and the input is a list of changes to the words that were set. To cover
// another allocator, add a function to `builders`.

#include "heap/allocators/glibc.h"
#include "heap/allocators/tcmalloc.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

// A module's code and data, and then anonymous memory. HEAP is aligned like a heap of glibc.
enum {
  CODE = 0x3e00000,
  DATA = CODE + 0x1000,
  BSS = DATA + 0x3000,

  ANONYMOUS = 0x3f00000,
  HEAP = 0x4000000,
  END = HEAP + 0x200000,
};

static uint64_t memory[(END - CODE) / sizeof(uint64_t)];
static GArray *places;   // Of uint64_t: the addresses of the words that have been set.
static uint64_t missing; // A page that cannot be read.

static uint64_t *word_at(uint64_t address) { return &memory[(address - CODE) / sizeof *memory]; }

static void set(uint64_t address, uint64_t value) {
  *word_at(address) = value;
  g_array_append_val(places, address);
}

static ssize_t read_memory(const struct process_image *image, uint64_t at, void *to, size_t size) {
  const struct image_region *region = image_region_at(image, at);
  if (!region || mp_round_down(at, CACHE_PAGE_SIZE) == missing)
    return -1;
  size = mp_min(size, (at < missing ? mp_min(missing, END) : END) - at);
  memcpy(to, (char *)memory + (at - CODE), size);
  return (ssize_t)size;
}

#define FIELD(arena, name) ((arena) + 96 + offsetof(struct arena_fields, name))

// Builds an arena whose memory from `chunk` to `end` has a tcache, a chunk in that, one in a fast
// bin, one in a bin, and two live blocks.
static void build_arena(uint64_t arena, uint64_t next, uint64_t chunk, uint64_t end,
                        uint64_t flag) {
  const uint64_t cached = chunk + 656, fast = cached + 32, unused = fast + 80, top = unused + 512;
  for (size_t bin = 0; bin < BIN_COUNT; bin++) {
    const uint64_t links = FIELD(arena, bins) + 16 * bin;
    *word_at(links) = *word_at(links + 8) = links - CHUNK_HEADER;
  }
  set(arena, 0);
  set(chunk + 8, 656 | flag | PREV_INUSE);
  set(chunk + 16, 1);
  set(chunk + 16 + 128, cached + 16);
  set(cached + 8, 32 | flag | PREV_INUSE);
  set(cached + 16, (cached + 16) >> 12);
  set(arena + 16, fast);
  set(fast + 8, 32 | flag | PREV_INUSE);
  set(fast + 16, (fast + 16) >> 12);
  set(fast + 32 + 8, 48 | flag | PREV_INUSE);
  set(unused + 8, 256 | PREV_INUSE);
  for (uint64_t link = 0; link <= 8; link += 8) {
    set(unused + 16 + link, FIELD(arena, bins) - CHUNK_HEADER);
    set(FIELD(arena, bins) + link, unused);
  }
  set(unused + 256, 256);
  set(unused + 256 + 8, 256 | flag);
  set(top + 8, (end - top) | PREV_INUSE);
  set(FIELD(arena, top), top);
  set(FIELD(arena, next), next);
  set(FIELD(arena, system_mem), end - mp_round_down(chunk, CACHE_PAGE_SIZE));
}

// Two arenas and an aligned mmapped chunk. Returns the number of live blocks.
static size_t build_glibc(void) {
  enum { SIZE = 0x4000, MAIN = DATA + 0x1000, OTHER = HEAP + 48, MAPPED = ANONYMOUS + 2 * SIZE };
  build_arena(MAIN, OTHER, ANONYMOUS, ANONYMOUS + SIZE, 0);
  build_arena(OTHER, MAIN, OTHER + 2208, HEAP + SIZE, NON_MAIN_ARENA);
  set(HEAP, OTHER);
  set(HEAP + 8, 0);
  set(HEAP + 16, SIZE);
  set(MAPPED + 8, SIZE | IS_MMAPPED);
  set(MAPPED + 48, 48);
  set(MAPPED + 56, (SIZE - 48) | IS_MMAPPED);
  const uint64_t parameters[] = {
      0, UINT64_C(1) << 32, UINT64_C(1) << 32 | 65536, 0, SIZE, SIZE, ANONYMOUS, 64, 1032, 7};
  for (size_t index = 0; index < MP_COUNT(parameters); index++)
    set(MAIN - 128 + 8 * index, parameters[index]);
  return 5;
}

// Pages of 256 KiB keep the page map small. Returns the number of live blocks.
static size_t build_tcmalloc(void) {
  enum { CLASSES = 40, SHIFT = 18, PAGE = 1 << SHIFT, FIRST = HEAP >> SHIFT };
  enum { CENTRAL = BSS, SIZES = BSS + 0x10004, ROOT = BSS + 0x20000, LISTS = ROOT + PAGE + 8 };
  enum { LEAF = ANONYMOUS, SPANS = LEAF + 0x1000, THREAD = SPANS + 0x1000, SIZE = PAGE / 8 };
  const uint64_t span_size = sizeof(struct tcmalloc_span);
  const uint64_t last = CENTRAL + (CLASSES - 2) * sizeof(struct central_list);
  for (uint64_t index = 0; index < CLASSES; index++) {
    const uint64_t list = CENTRAL + index * sizeof(struct central_list);
    const uint32_t size = index == CLASSES - 1   ? PAGE
                          : index == CLASSES - 2 ? SIZE
                                                 : 8 * (uint32_t)index;
    *word_at(list + 8) = index;
    for (uint64_t head = list + 16; head <= list + 16 + span_size; head += span_size)
      *word_at(head + 16) = *word_at(head + 24) = head;
    memcpy((char *)memory + (SIZES - CODE) + 4 * index, &size, sizeof size);
    set(SIZES + 516 + 8 * index, 1);
    *word_at(THREAD + 32 * index + 24) = size;
  }
  for (uint64_t head = LISTS; head < LISTS + 8 * span_size; head += span_size)
    *word_at(head + 16) = *word_at(head + 24) = head;
  set(LISTS + 8 * span_size, UINT64_C(3) * PAGE);
  set(LISTS + 8 * span_size + 8, PAGE);
  set(ROOT, LEAF);
  // A span of eight objects with one in each kind of free list, a large block and a free span.
  const uint64_t states[] = {7 | (CLASSES - 2) << 16, 0, SPAN_FREE << 24};
  for (uint64_t index = 0; index < MP_COUNT(states); index++) {
    const uint64_t span = SPANS + index * span_size;
    set(LEAF + 8 * (FIRST + index), span);
    set(span, FIRST + index);
    set(span + 8, 1);
    set(span + 16, last + 16);
    set(span + 32, index ? 0 : HEAP);
    set(span + 40, states[index]);
  }
  for (uint64_t object = 0; object < 3; object++)
    set(HEAP + object * SIZE, 0);
  set(last, 0);
  set(last + 32, SPANS);
  set(last + offsetof(struct central_list, batches), HEAP + SIZE);
  set(last + offsetof(struct central_list, batch_count), 1);
  set(BSS + 0x12000, THREAD);
  set(THREAD + offsetof(struct thread_cache, lists[CLASSES - 2]), HEAP + 2 * SIZE);
  set(THREAD + offsetof(struct thread_cache, bytes), SIZE);
  set(THREAD + offsetof(struct thread_cache, rest), 0);
  return 6;
}

static void set_words(uint64_t address, const uint64_t *words, size_t count) {
  for (size_t index = 0; index < count; index++)
    set(address + 8 * index, words[index]);
}

#define SET_WORDS(address, ...)                                                                    \
  set_words(address, (const uint64_t[]){__VA_ARGS__}, MP_COUNT(((const uint64_t[]){__VA_ARGS__})))

// jemalloc with pages of 64 KiB, which keep the radix tree small. It has a slab, a large block and
// a free extent. The slab has the tcache's stacks, a cached block, a live one and a free one.
// `state_bits` is the position after the state in a record. Returns the number of live blocks.
static size_t build_jemalloc(unsigned state_bits, unsigned state_shift, uint64_t tcache) {
  enum { PAGE = 1 << 16, BASE = ANONYMOUS, RECORDS = BASE + 0x2000, LEAF = BASE + PAGE };
  enum { USED = 9 * PAGE, SIZE = HEAP - BASE, CLASS_OF_16_KIB = 36, CLASS_OF_256_KIB = 52 };
  SET_WORDS(BASE, SIZE, 0, 0, BASE + USED, SIZE - USED);
  set(DATA, BASE + 0x500);
  set(BSS, LEAF);
  set(BASE + 0x1400, tcache);
  const uint64_t extents[][3] = {
      {1 << 12 | (uint64_t)(CLASS_OF_16_KIB | 1 << 8) << state_bits, HEAP, PAGE},
      {(uint64_t)CLASS_OF_256_KIB << state_bits, HEAP + PAGE + 64, UINT64_C(5) * PAGE},
      {1U << state_shift, HEAP + 6 * PAGE, PAGE}};
  for (uint64_t index = 0; index < MP_COUNT(extents); index++) {
    set_words(RECORDS + 1152 * index, extents[index], 3);
    set(LEAF + extents[index][1] / PAGE * 8, RECORDS + 1152 * index);
  }
  set(RECORDS + 64, 8);
  return 2;
}

static size_t build_jemalloc_5_3(void) {
  enum { SLOW = HEAP + 0x100000, FAST = SLOW + 0x200, EMPTY = HEAP + 40 };
  SET_WORDS(SLOW, SLOW, 0, 0, 0, 0, ANONYMOUS + 0x1000, HEAP, FAST);
  SET_WORDS(FAST, SLOW, EMPTY - 8, 0, UINT64_C(40) << 32 | 8 << 16);
  SET_WORDS(HEAP, 0x7a7a7a7a7a7a7a7a, 0, 0, 0, HEAP + 0x4000, 0xa7a7a7a7a7a7a7a7);
  return build_jemalloc(20, 17, SLOW);
}

static size_t build_jemalloc_5_2(void) {
  enum { TCACHE = HEAP + 0x100000, BINS = 52, LINK = TCACHE + 16 + 24 * BINS, EMPTY = HEAP + 1600 };
  for (uint64_t bin = 0; bin < BINS; bin++)
    set(TCACHE + 32 + 24 * bin, EMPTY + 16 * bin);
  set(TCACHE + 16, UINT64_C(1) << 32);
  set(EMPTY - 8, HEAP + 0x4000);
  SET_WORDS(LINK, TCACHE, TCACHE, ANONYMOUS + 0x1000);
  return build_jemalloc(18, 16, TCACHE);
}

// The page queues of mimalloc's main heap, and three lists of one block in the page at `start`.
static void build_mimalloc_lists(uint64_t queues, uint64_t start) {
  static const uint64_t sizes[] = {8, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160};
  for (uint64_t index = 0; index < MP_COUNT(sizes); index++)
    set(queues + 24 * index + 16, sizes[index]);
  for (uint64_t index = 0; index < 3; index++)
    set(start + 4096 * index, 0);
}

// A short segment with a page of six blocks, one of them a delayed free. Two are live.
static size_t build_mimalloc_2(void) {
  enum { SLICE = 1 << 16, START = HEAP + SLICE, SLICES = HEAP + 264, COOKIE = 12345 };
  build_mimalloc_lists(DATA + 1040, START);
  SET_WORDS(DATA + 2840, START + 3 * 4096, 0, 0, COOKIE);
  set(START + 3 * 4096, 0);
  SET_WORDS(HEAP + 208, 1, HEAP ^ COOKIE, 4, 1, 1);
  SET_WORDS(SLICES + 80, 1, UINT64_C(16) << 32 | 6 << 16, START, UINT64_C(4096) << 32 | 4,
            START + 4096, START + 2 * 4096, DATA);
  SET_WORDS(SLICES + 160, 2, 0, 0, 0);
  return 2;
}

// An arena with a page of six blocks. Three are live.
static size_t build_mimalloc_3(void) {
  enum { SLICE = 1 << 16, PAGE = HEAP + SLICE, START = PAGE + 128, MAP = ANONYMOUS };
  enum { SUBMAP = MAP + 0x2000, ARENAS = DATA + 0x2000 };
  build_mimalloc_lists(DATA, START);
  set(BSS, MAP);
  set(MAP, SUBMAP);
  set(SUBMAP + PAGE / SLICE * 8, PAGE);
  set(ARENAS, HEAP);
  SET_WORDS(HEAP, HEAP, END - HEAP, 4, ARENAS - 8, 0, 0, HEAP + 512, 0, 0, HEAP + 1024);
  SET_WORDS(PAGE, 0, START, UINT64_C(15) << 32 | 6 << 16 | 4, START + 4096, START + 2 * 4096, 4096,
            START);
  SET_WORDS(PAGE + 96, HEAP, UINT64_C(1) << 32 | 1, 7);
  return 3;
}

static size_t (*const builders[])(void) = {build_glibc,        build_tcmalloc,   build_jemalloc_5_3,
                                           build_jemalloc_5_2, build_mimalloc_2, build_mimalloc_3};

static void add_block(void *blocks, struct mp_range usable, uint64_t size) {
  g_assert_true(usable.size <= size && usable.start >= CODE && mp_range_end(usable) <= END + 8);
  g_array_append_val((GArray *)blocks, usable);
}

static void add_range(void *context, struct mp_range range) {
  g_assert_true(context && mp_range_end(range) >= range.start);
}

static void add_usage(void *context, const struct bin_usage *usage) {
  g_assert_true(context && usage->returnable <= usage->free);
}

static int compare_starts(const void *left, const void *right) {
  const struct mp_range *first = left, *second = right;
  return (first->start > second->start) - (first->start < second->start);
}

// Returns how many blocks the walkers report.
static size_t run_walkers(const struct process_image *image) {
  size_t count = 0;
  for (const struct allocator_walker *walker = allocator_walkers; walker->name; walker++) {
    g_autoptr(GArray) blocks = g_array_new(false, false, sizeof(struct mp_range));
    const enum walk_status status = walker->walk(
        image, &(struct walk_output){add_block, add_range, add_range, add_usage, blocks});
    g_assert_true(status >= WALK_BUSY || !blocks->len);
    g_array_sort(blocks, compare_starts);
    const struct mp_range *ranges = (struct mp_range *)blocks->data;
    for (guint index = 1; index < blocks->len; index++)
      g_assert_true(mp_range_end(ranges[index - 1]) <= ranges[index].start);
    count += blocks->len;
  }
  return count;
}

// Each change picks a word that was set, and sets it, adds to it or makes it point near another.
struct change {
  uint8_t place, kind, other;
  int8_t amount;
};

static void apply(struct change change) {
  const uint64_t place = g_array_index(places, uint64_t, change.place % places->len);
  const uint64_t other = g_array_index(places, uint64_t, change.other % places->len);
  const uint64_t amount = (uint64_t)(int64_t)change.amount << change.other % 64;
  const uint64_t values[] = {amount, *word_at(place) + amount, other + 8 * (uint64_t)change.amount,
                             (other + 8 * (uint64_t)change.amount) ^ place >> 12, *word_at(other)};
  if (change.kind == UINT8_MAX)
    missing = mp_round_down(place, CACHE_PAGE_SIZE);
  else
    set(mp_min(place + UINT64_C(8) * (change.kind / 64), END - 8),
        values[change.kind % MP_COUNT(values)]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static struct process_image image = {.read = read_memory};
  if (!places) {
    places = g_array_new(false, false, sizeof(uint64_t));
    const uint64_t starts[] = {CODE, DATA, BSS, ANONYMOUS, HEAP, END};
    for (size_t index = 0; index + 1 < MP_COUNT(starts); index++)
      image_add_region(
          &image, (struct image_region){.range = {starts[index], starts[index + 1] - starts[index]},
                                        .offset = index == 1 ? DATA - CODE : 0,
                                        .inode = index < 2,
                                        .is_executable = !index,
                                        .path = index < 2 ? "/program" : "",
                                        .is_writable = index});
    image_find_modules(&image, CODE);
  }
  memset(memory, 0, sizeof memory);
  g_array_set_size(places, 0);
  missing = 0;
  const size_t live = builders[size ? data[0] % MP_COUNT(builders) : 0]();
  struct change change;
  for (size_t at = 1; at + sizeof change <= size; at += sizeof change) {
    memcpy(&change, data + at, sizeof change);
    apply(change);
  }
  const size_t found = run_walkers(&image);
  g_assert_true(size > sizeof change || found == live);
  return 0;
}
