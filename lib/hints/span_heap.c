// A heap for where the allocator has no arenas to lend, as glibc's has not.
//
// The range is cut into spans. A slab is one span of equal small blocks, and a large block is a run
// of spans. A run that becomes free joins its free neighbours, and its memory goes to the kernel.
//
// Invariant: `free_length` is set in the first and the last span of a free run, and in no other.
// Ordering:  a class's lock guards its slabs, and is taken before the lock of the runs.

#include "hints/heaps.h"

#include <pthread.h>
#include <sys/mman.h>

// Classes are 16 bytes apart up to 256, and then eight to each doubling.
enum { STEP = 16, LARGEST_SMALL = 16 << 10, CLASS_COUNT = 64, BIN_COUNT = 32, FIT_TRIES = 16 };

// A free run of this many spans at the end of the range gives back its addresses too.
enum { LEAST_UNMAPPED = 16 };

struct span {
  struct span *next, **link; // In its class's slabs with room, or in a bin of free runs.
  void *freed;               // Blocks, each of which holds the address of the next.
  uint32_t length, free_length;
  uint16_t block_size, used, begun; // `block_size` is 0 in a large block.
};

static struct span *spans;           // With an unused one at each end.
static size_t table_size;            // The bytes that are mapped for those.
static struct span *bins[BIN_COUNT]; // By the logarithm of the length.
static pthread_mutex_t runs_lock;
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

static void add_free_run(struct span *run, uint32_t length) {
  run->free_length = run[length - 1].free_length = length;
  enlist(&bins[logarithm(length)], run);
}

static uint32_t remove_free_run(struct span *run) {
  const uint32_t length = run->free_length;
  run->free_length = run[length - 1].free_length = 0;
  delist(run);
  return length;
}

static struct span *find_free_run(uint32_t length) {
  for (unsigned bin = logarithm(length); bin < BIN_COUNT; bin++) {
    struct span *run = bins[bin];
    for (int tries = 0; run && tries < FIT_TRIES; run = run->next, tries++)
      if (run->free_length >= length)
        return run;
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

static struct span *take_fresh_run(uint32_t length) {
  const size_t size = (size_t)length << COLD_SPAN_BITS;
  const void *fresh = __memprof_cold_take(size, COLD_SPAN_SIZE);
  if (!fresh)
    return NULL;
  if (grow_table(cold_range_size() >> COLD_SPAN_BITS))
    return span_of(fresh);
  __memprof_cold_give_back(size);
  return NULL;
}

static struct span *take_run(uint32_t length, uint16_t block_size) {
  pthread_mutex_lock(&runs_lock);
  struct span *run = find_free_run(length);
  if (run) {
    const uint32_t rest = remove_free_run(run) - length;
    if (rest)
      add_free_run(run + length, rest);
  } else {
    run = take_fresh_run(length);
  }
  if (run)
    *run = (struct span){.length = length, .block_size = block_size};
  pthread_mutex_unlock(&runs_lock);
  return run;
}

static void give_run(struct span *run) {
  uint32_t length = run->length;
  madvise(start_of(run), (size_t)length << COLD_SPAN_BITS, MADV_DONTNEED);
  pthread_mutex_lock(&runs_lock);
  if (run[length].free_length)
    length += remove_free_run(run + length);
  if (run[-1].free_length)
    length += remove_free_run(run -= run[-1].free_length);
  if (length >= LEAST_UNMAPPED && run + length == spans + (cold_range_size() >> COLD_SPAN_BITS))
    __memprof_cold_give_back((size_t)length << COLD_SPAN_BITS);
  else
    add_free_run(run, length);
  pthread_mutex_unlock(&runs_lock);
}

static bool is_full(const struct span *slab) {
  return (slab->used + 1) * slab->block_size > COLD_SPAN_SIZE;
}

static void *allocate(size_t size, size_t alignment) {
  // Rounding this up to its class keeps it a multiple of the alignment.
  size = ((size - 1) | (alignment - 1)) + 1;
  if (size > LARGEST_SMALL) {
    const struct span *run = take_run((uint32_t)((size - 1) >> COLD_SPAN_BITS) + 1, 0);
    return run ? start_of(run) : NULL;
  }
  size = ((size - 1) | (((size_t)1 << step_bits(size)) - 1)) + 1;
  struct size_class *class = class_of(size);
  pthread_mutex_lock(&class->lock);
  struct span *slab = class->slabs;
  if (!slab && (slab = take_run(1, (uint16_t)size)))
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

// A class keeps its last slab, so that one block that comes and goes calls no kernel.
static void release(void *block) {
  struct span *slab = span_of(block);
  if (!slab->block_size) {
    give_run(slab);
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
    give_run(slab);
  }
  pthread_mutex_unlock(&class->lock);
}

static void for_each_lock(int (*act)(pthread_mutex_t *lock)) {
  for (struct size_class *class = classes; class < classes + CLASS_COUNT; class++)
    act(&class->lock);
  act(&runs_lock);
}

static void before_fork(void) { for_each_lock(pthread_mutex_lock); }
static void after_fork(void) { for_each_lock(pthread_mutex_unlock); }

static bool start(void) {
  spans = (struct span *)(__memprof_cold_range.start + __memprof_cold_range.capacity) + 1;
  return !pthread_atfork(before_fork, after_fork, after_fork);
}

const struct cold_heap __memprof_span_heap = {start, allocate, release};
