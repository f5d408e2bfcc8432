#include "inspect/walked_heap.h"

#include "support/progress.h"
#include "support/units.h"
#include "typing/typed_heap.h"

enum { WORD = sizeof(uint64_t), ADDRESS_BITS = 48, SIZE_BITS = 40 }; // What a node has room for.
enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, FEW_NODES = 32 };
enum { PROGRESS_PERIOD = 1 << 16 }; // Blocks between two looks at the clock.

struct walking {
  struct walked_heap *heap;
  const char *allocator;
  uint64_t bytes, writable; // For showing progress.
};

// Appends a range, or extends the last one.
static void append_range(GArray *ranges, struct mp_range range) {
  struct mp_range *last =
      ranges->len ? &g_array_index(ranges, struct mp_range, ranges->len - 1) : NULL;
  range.size = MIN(range.size, UINT64_MAX - range.start);
  if (last && range.start - last->start <= last->size && range.start >= last->start)
    last->size = MAX(last->size, mp_range_end(range) - last->start);
  else if (range.size)
    g_array_append_val(ranges, range);
}

static int compare_starts(const void *left, const void *right) {
  return COMPARE(((const struct mp_range *)left)->start, ((const struct mp_range *)right)->start);
}

// Sorts the ranges, and joins those that touch.
static void normalize(GArray **ranges) {
  g_autoptr(GArray) old = *ranges;
  g_array_sort(old, compare_starts);
  *ranges = g_array_new(FALSE, FALSE, sizeof(struct mp_range));
  for (size_t index = 0; index < old->len; index++)
    append_range(*ranges, g_array_index(old, struct mp_range, index));
}

static void add_unwalked(void *context, struct mp_range range) {
  append_range(((struct walking *)context)->heap->unwalked, range);
}

static void add_allocator_memory(void *context, struct mp_range range) {
  append_range(((struct walking *)context)->heap->allocator_memory, range);
}

static void add_usage(void *context, const struct bin_usage *usage) {
  const struct walking *walking = context;
  g_array_append_vals(walking->heap->bins, &(struct allocator_bin){walking->allocator, *usage}, 1);
}

// A header of one word is counted by letting the node cover the next block's, so that lost and
// retained bytes are rounded as the live bytes are. A longer header may lie in another mapping.
static void add_block(void *context, struct mp_range usable, uint64_t size) {
  struct walking *walking = context;
  struct spill_array *blocks = &walking->heap->blocks;
  const uint64_t header = mp_excess(size, usable.size),
                 covered = usable.size + (header <= WORD ? header : 0);
  if (usable.start >> ADDRESS_BITS || (usable.size | covered) >> SIZE_BITS ||
      (usable.start + covered) >> ADDRESS_BITS) {
    add_unwalked(context, usable);
    return;
  }
  SPILL_APPEND(blocks, struct graph_node, usable.start, covered >> 32,
               header == WORD ? NODE_COVERS_HEADER : 0, (uint32_t)covered,
               (uint32_t)MIN(mp_excess(size, covered), UINT32_MAX));
  walking->bytes += size;
  if (!(blocks->count % PROGRESS_PERIOD))
    progress_show("walking the heap's MiB", walking->bytes / MP_MIB, walking->writable / MP_MIB);
}

static void insertion_sort(struct graph_node *nodes, size_t count) {
  for (size_t index = 1, place; index < count; index++) {
    const struct graph_node node = nodes[index];
    for (place = index; place && nodes[place - 1].start > node.start; place--)
      nodes[place] = nodes[place - 1];
    nodes[place] = node;
  }
}

static size_t digit_of(const struct graph_node *node, uint64_t lowest, unsigned shift) {
  return (node->start - lowest) >> shift;
}

// An in-place radix sort, most significant digit first (American flag sort). A walker reports long
// ascending runs, so most parts are found sorted after a pass or two. It recurses at most 6 deep.
static void sort_nodes(struct graph_node *nodes, size_t count) { // NOLINT(misc-no-recursion)
  if (count <= FEW_NODES) {
    insertion_sort(nodes, count);
    return;
  }
  uint64_t lowest = nodes->start, highest = lowest;
  bool is_sorted = true;
  for (size_t index = 1; index < count; index++) {
    const uint64_t start = nodes[index].start;
    is_sorted &= start >= highest;
    lowest = MIN(lowest, start);
    highest = MAX(highest, start);
  }
  if (is_sorted)
    return;
  const unsigned shift = (unsigned)mp_excess(mp_log2(highest - lowest) + 1, DIGIT_BITS);
  size_t next[DIGITS], ends[DIGITS] = {0};
  for (size_t index = 0; index < count; index++)
    ends[digit_of(&nodes[index], lowest, shift)]++;
  for (size_t digit = 0, sum = 0; digit < DIGITS; digit++) {
    next[digit] = sum;
    ends[digit] = sum += ends[digit];
  }
  for (size_t digit = 0, first = 0; digit < DIGITS; first = ends[digit++]) {
    while (next[digit] < ends[digit]) {
      struct graph_node *here = &nodes[next[digit]], node = *here;
      struct graph_node *there = &nodes[next[digit_of(here, lowest, shift)]++];
      if (there != here)
        *here = *there, *there = node;
    }
    sort_nodes(nodes + first, ends[digit] - first);
  }
}

// One allocator may have taken its memory from another. A block inside another is left out, so that
// no byte counts twice, and its pointers become roots.
static void drop_overlaps(struct walked_heap *heap) {
  struct graph_node *nodes = heap->blocks.items;
  size_t kept = 0;
  uint64_t covered = 0;
  for (size_t index = 0; index < heap->blocks.count; index++) {
    const struct mp_range block = node_range(nodes[index]);
    if (block.start < covered) {
      append_range(heap->unwalked, block);
      continue;
    }
    covered = block.start + MAX(block.size, 1);
    if (kept++ != index)
      nodes[kept - 1] = nodes[index];
  }
  heap->blocks.count = kept;
}

void walked_heap_find(struct walked_heap *heap, const struct process_image *image,
                      struct spill_space *space) {
  *heap =
      (struct walked_heap){.blocks.space = space,
                           .allocator_memory = g_array_new(FALSE, FALSE, sizeof(struct mp_range)),
                           .unwalked = g_array_new(FALSE, FALSE, sizeof(struct mp_range)),
                           .bins = g_array_new(FALSE, FALSE, sizeof(struct allocator_bin)),
                           .allocators = g_ptr_array_new(),
                           .unknown_versions = g_ptr_array_new()};
  struct walking walking = {heap, .writable = walk_step_limit(image) * WORD};
  const struct walk_output output = {add_block, add_allocator_memory, add_unwalked, add_usage,
                                     &walking};
  for (const struct allocator_walker *walker = allocator_walkers; walker->name; walker++) {
    walking.allocator = walker->name;
    const enum walk_status status = walker->walk(image, &output);
    heap->is_busy |= status == WALK_BUSY;
    if (status != WALK_ABSENT)
      g_ptr_array_add(status == WALK_UNKNOWN_VERSION ? heap->unknown_versions : heap->allocators,
                      (void *)walker->name);
  }
  sort_nodes(heap->blocks.items, heap->blocks.count);
  drop_overlaps(heap);
  normalize(&heap->allocator_memory);
  normalize(&heap->unwalked);
  for (size_t index = 0; index < heap->unwalked->len; index++)
    heap->unwalked_bytes += g_array_index(heap->unwalked, struct mp_range, index).size;
}

void walked_heap_clear(struct walked_heap *heap) {
  if (!heap->bins)
    return;
  spill_drop(&heap->blocks);
  g_array_unref(heap->allocator_memory);
  g_array_unref(heap->unwalked);
  g_array_unref(heap->bins);
  g_ptr_array_unref(heap->allocators);
  g_ptr_array_unref(heap->unknown_versions);
  *heap = (struct walked_heap){0};
}

const char *main_allocator(const struct walked_heap *heap) {
  const char *best = NULL;
  for (uint64_t index = 0, most = 0; index < heap->allocators->len; index++) {
    uint64_t used = 0;
    FOR_EACH_IN(heap->bins, allocator_bin, bin) {
      used += bin->allocator == heap->allocators->pdata[index] ? bin->usage.used : 0;
    }
    if (!best || used > most)
      best = heap->allocators->pdata[index], most = used;
  }
  return best;
}
