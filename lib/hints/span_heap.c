// A cold heap for programs whose allocator has no separate arenas to offer, such as glibc's.
//
// The cold range is divided into 64 KiB spans. A slab is one span of equal small blocks, and a
// large block is a page range of consecutive spans. A page range that is freed merges with its free
// neighbours, and its memory returns to the kernel.
//
// Invariant: `free_length` is set only in the first and the last span of a free page range.
// Ordering:  a size class's lock guards its slabs, and is taken before `ranges_lock`.

#include "hints/heaps.h"

#include <pthread.h>
#include <sys/mman.h>

// Classes are 16 bytes apart up to 256, and then eight to each doubling.
enum { STEP = 16, LARGEST_SMALL = 16 << 10, CLASS_COUNT = 64, BIN_COUNT = 32, FIT_TRIES = 16 };

// A free page range of this many spans at the end of the cold range is unmapped too.
enum { LEAST_UNMAPPED = 16 };

struct span {
  struct span *next, **link; // In its class's list of slabs with room, or in a bin.
  void *freed;               // The free list: each block holds the address of the next.
  uint32_t length, free_length;
  uint16_t block_size, used, begun; // `block_size` is 0 in a large block.
};

static struct span *spans;           // With an unused one at each end.
static size_t table_size;            // The bytes mapped for `spans`.
static struct span *bins[BIN_COUNT]; // Free page ranges, by the logarithm of their length.
static pthread_mutex_t ranges_lock;
static struct size_class {
  _Alignas(64) pthread_mutex_t lock;
  struct span *slabs;
} classes[CLASS_COUNT];

static unsigned logarithm(size_t value) { return 63 - (unsigned)__builtin_clzl(value); }

static unsigned step_bits(size_t size) { return logarithm((size - 1) | 8 * STEP) - 3; }

static struct size_class *class_of(size_t size) {
  return &classes[(step_bits(size) - 4) * 8 + ((size - 1) >> step_bits(size))];
}

static char *start_of(const struct span *span) {
  return (char *)__memprof_cold_range.start + ((size_t)(span - spans) << COLD_SPAN_BITS);
}

static struct span *span_of(const void *block) {
  return &spans[((uintptr_t)block - __memprof_cold_range.start) >> COLD_SPAN_BITS];
}

static void enlist(struct span **list, struct span *span) {
  if ((span->next = *list))
    span->next->link = &span->next;
  *(span->link = list) = span;
}

static void delist(struct span *span) {
  if ((*span->link = span->next))
    span->next->link = span->link;
}

static void add_free_range(struct span *range, uint32_t length) {
  range->free_length = range[length - 1].free_length = length;
  enlist(&bins[logarithm(length)], range);
}

static uint32_t remove_free_range(struct span *range) {
  const uint32_t length = range->free_length;
  range->free_length = range[length - 1].free_length = 0;
  delist(range);
  return length;
}

static struct span *find_free_range(uint32_t length) {
  for (unsigned bin = logarithm(length); bin < BIN_COUNT; bin++) {
    struct span *range = bins[bin];
    for (int tries = 0; range && tries < FIT_TRIES; range = range->next, tries++)
      if (range->free_length >= length)
        return range;
  }
  return NULL;
}

static bool grow_table(size_t span_count) {
  const size_t size = ((span_count + 2) * sizeof *spans | (COLD_SPAN_SIZE - 1)) + 1;
  if (size <= table_size)
    return true;
  if (!__memprof_cold_map((uintptr_t)(spans - 1) + table_size, size - table_size))
    return false;
  table_size = size;
  return true;
}

static struct span *take_fresh_range(uint32_t length) {
  const size_t size = (size_t)length << COLD_SPAN_BITS;
  const void *fresh = __memprof_cold_take(size, COLD_SPAN_SIZE);
  if (!fresh)
    return NULL;
  if (grow_table(cold_range_size() >> COLD_SPAN_BITS))
    return span_of(fresh);
  __memprof_cold_give_back(size);
  return NULL;
}

static struct span *take_range(uint32_t length, uint16_t block_size) {
  pthread_mutex_lock(&ranges_lock);
  struct span *range = find_free_range(length);
  if (range) {
    const uint32_t rest = remove_free_range(range) - length;
    if (rest)
      add_free_range(range + length, rest);
  } else {
    range = take_fresh_range(length);
  }
  if (range)
    *range = (struct span){.length = length, .block_size = block_size};
  pthread_mutex_unlock(&ranges_lock);
  return range;
}

static void release_range(struct span *range) {
  uint32_t length = range->length;
  madvise(start_of(range), (size_t)length << COLD_SPAN_BITS, MADV_DONTNEED);
  pthread_mutex_lock(&ranges_lock);
  if (range[length].free_length)
    length += remove_free_range(range + length);
  if (range[-1].free_length)
    length += remove_free_range(range -= range[-1].free_length);
  if (length >= LEAST_UNMAPPED && range + length == spans + (cold_range_size() >> COLD_SPAN_BITS))
    __memprof_cold_give_back((size_t)length << COLD_SPAN_BITS);
  else
    add_free_range(range, length);
  pthread_mutex_unlock(&ranges_lock);
}

static bool is_full(const struct span *slab) {
  return (slab->used + 1) * slab->block_size > COLD_SPAN_SIZE;
}

static void *allocate(size_t size, size_t alignment) {
  // Rounding this up to its class keeps it a multiple of the alignment.
  size = ((size - 1) | (alignment - 1)) + 1;
  if (size > LARGEST_SMALL) {
    const struct span *range = take_range((uint32_t)((size - 1) >> COLD_SPAN_BITS) + 1, 0);
    return range ? start_of(range) : NULL;
  }
  size = ((size - 1) | (((size_t)1 << step_bits(size)) - 1)) + 1;
  struct size_class *class = class_of(size);
  pthread_mutex_lock(&class->lock);
  struct span *slab = class->slabs;
  if (!slab && (slab = take_range(1, (uint16_t)size)))
    enlist(&class->slabs, slab);
  void *block = NULL;
  if (slab) {
    if ((block = slab->freed))
      slab->freed = *(void **)block;
    else
      block = start_of(slab) + slab->begun++ * size;
    slab->used++;
    if (is_full(slab))
      delist(slab);
  }
  pthread_mutex_unlock(&class->lock);
  return block;
}

// A class keeps its last slab, so that allocating and freeing a single block makes no system call.
static void release(void *block) {
  struct span *slab = span_of(block);
  if (!slab->block_size) {
    release_range(slab);
    return;
  }
  struct size_class *class = class_of(slab->block_size);
  pthread_mutex_lock(&class->lock);
  if (is_full(slab))
    enlist(&class->slabs, slab);
  *(void **)block = slab->freed;
  slab->freed = block;
  if (!--slab->used && class->slabs->next) {
    delist(slab);
    release_range(slab);
  }
  pthread_mutex_unlock(&class->lock);
}

static void for_each_lock(int (*act)(pthread_mutex_t *lock)) {
  for (struct size_class *class = classes; class < classes + CLASS_COUNT; class++)
    act(&class->lock);
  act(&ranges_lock);
}

static void before_fork(void) { for_each_lock(pthread_mutex_lock); }
static void after_fork(void) { for_each_lock(pthread_mutex_unlock); }

static bool start(void) {
  spans = (struct span *)(__memprof_cold_range.start + __memprof_cold_range.capacity) + 1;
  return !pthread_atfork(before_fork, after_fork, after_fork);
}

const struct cold_heap __memprof_span_heap = {start, allocate, release};
