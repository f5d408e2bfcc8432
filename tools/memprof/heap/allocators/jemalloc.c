// The walker for jemalloc 5: infers the version and the size classes, and decodes the extents.
#include "heap/allocators/jemalloc.h"

#include <inttypes.h>
#include <stdio.h>

enum {
  SLAB_BIT = 12,      // In a record's bits, after the arena's index.
  BITMAP_OFFSET = 64, // In a slab's record. A set bit stands for a free block.
  MOST_SLAB_BLOCKS = (64 << 10) / 8,
  CLASS_COUNT = 256,
  // The extents that decide the layout. A few would do, unless they are corrupt.
  SAMPLE_EXTENTS = 1024,
};

enum extent_state { ACTIVE, DIRTY, MUZZY, RETAINED };

// Where a version has the state in a record's bits. The size class (8 bits) and the number of free
// blocks follow it.
static const struct format {
  unsigned state_shift, state_width;
  bool is_before_5_3;
} formats[] = {{17, 3, false}, {16, 2, true} /* 5.1 and 5.2 */, {15, 2, true} /* 5.0 */};

// A version and a quantum, which is the distance between the smallest size classes.
struct layout {
  const struct format *format;
  uint64_t sizes[CLASS_COUNT]; // 0 beyond the largest class.
  unsigned small_classes;
  size_t matches, mismatches; // Among the sampled extents that are active in this layout.
  bool pads_large_blocks;     // By a page, to give each block a random offset.
};

// An extent as one layout understands it.
struct decoded {
  unsigned state, class;
  bool is_slab;
  uint64_t block_size, block_count, free_count;
  uint64_t bitmap[MOST_SLAB_BLOCKS / 64];
};

struct walk {
  struct jemalloc heap;
  struct layout layouts[2 * MP_COUNT(formats)];
  const struct layout *layout;
  size_t sampled, next_exception;
  // After a damaged entry of the tree, all memory up to the next sound extent is in doubt, because
  // the inner pages of a large block have no entries.
  struct mp_range doubt;
  struct bin_usage classes[CLASS_COUNT], large, unused;
  bool has_arena[1 << SLAB_BIT]; // By the index of an arena: whether it has an extent.
};

// Size classes are the multiples of the quantum, at most four to each doubling, and 8.
static void init_layout(struct layout *layout, const struct format *format, uint64_t quantum,
                        uint64_t page_size) {
  layout->format = format;
  uint64_t size = 8;
  for (unsigned class = 0; size < UINT64_C(1) << 56; class++) {
    layout->sizes[class] = size;
    layout->small_classes += size < 4 * page_size;
    size += mp_min(size, mp_max(quantum, (UINT64_C(1) << mp_log2(size)) / 4));
  }
}

// Checks a slab's bitmap against its count of free blocks.
static bool decode_slab(const struct jemalloc *heap, const struct jemalloc_extent *extent,
                        struct decoded *slab) {
  slab->block_count = extent->range.size / slab->block_size;
  if (slab->block_count > MOST_SLAB_BLOCKS || extent->record.address != extent->range.start ||
      !cached_read(heap->cache, extent->record_address + BITMAP_OFFSET, slab->bitmap,
                   mp_round_up(slab->block_count, 64) / 8))
    return false;
  uint64_t free_count = 0;
  for (uint64_t first = 0; first < slab->block_count; first += 64)
    free_count += (uint64_t)__builtin_popcountll(slab->bitmap[first / 64]
                                                 << mp_excess(first + 64, slab->block_count));
  return slab->block_count && free_count == slab->free_count;
}

// Returns false if the extent is active but does not fit the layout.
static bool decode(const struct jemalloc *heap, const struct layout *layout,
                   const struct jemalloc_extent *extent, struct decoded *decoded) {
  const uint64_t page_size = 1U << heap->tree.page_bits;
  const uint64_t bits = extent->record.bits >> layout->format->state_shift;
  decoded->state = bits % (1U << layout->format->state_width);
  decoded->class = (bits >> layout->format->state_width) % CLASS_COUNT;
  decoded->free_count = (bits >> layout->format->state_width) / CLASS_COUNT % (page_size / 4);
  decoded->is_slab = extent->record.bits >> SLAB_BIT & 1;
  decoded->block_size = layout->sizes[decoded->class];
  if (decoded->state != ACTIVE)
    return true;
  if (!decoded->block_size)
    return false;
  const bool is_small = decoded->class < layout->small_classes;
  if (decoded->is_slab)
    return is_small && decode_slab(heap, extent, decoded);
  // jemalloc's heap profiler gives a small block that it samples an extent of its own.
  if (is_small)
    return decoded->block_size <= mp_range_end(extent->range) - extent->record.address &&
           extent->range.size <= 5 * page_size;
  // Since 5.3.1 a large block is rounded to pages and not to its class.
  return extent->range.size <= decoded->block_size + page_size &&
         extent->range.size > layout->sizes[decoded->class - 1];
}

// Whether the slab has jemalloc's default size: the least common multiple of block and page size.
static bool has_default_size(const struct decoded *slab, uint64_t size, uint64_t page_size) {
  const uint64_t common = mp_min(slab->block_size & -slab->block_size, page_size);
  return size == slab->block_size / common * page_size;
}

// Counts the extent for or against each layout.
static bool sample_extent(void *context, const struct jemalloc_extent *extent) {
  struct walk *walk = context;
  bool is_evidence = false;
  for (struct layout *layout = walk->layouts; layout < walk->layouts + MP_COUNT(walk->layouts);
       layout++) {
    struct decoded decoded;
    if (!decode(&walk->heap, layout, extent, &decoded)) {
      layout->mismatches++;
    } else if (decoded.state == ACTIVE &&
               (decoded.is_slab ? has_default_size(&decoded, extent->range.size,
                                                   1U << walk->heap.tree.page_bits)
                                : decoded.class >= layout->small_classes)) {
      layout->matches++;
      is_evidence = true;
      layout->pads_large_blocks |=
          !decoded.is_slab && (extent->record.address != extent->range.start ||
                               extent->range.size > decoded.block_size);
    }
  }
  walk->sampled += is_evidence;
  return walk->sampled < SAMPLE_EXTENTS;
}

// Chooses the layout that most extents fit. Returns false unless three quarters of them do.
static bool choose_layout(struct walk *walk) {
  for (size_t index = 0; index < MP_COUNT(walk->layouts); index++)
    init_layout(&walk->layouts[index], &formats[index / 2], index % 2 ? 8 : 16,
                1U << walk->heap.tree.page_bits);
  jemalloc_visit_extents(&walk->heap, &(struct jemalloc_visitor){sample_extent, NULL, walk});
  walk->layout = walk->layouts;
  for (size_t index = 1; index < MP_COUNT(walk->layouts); index++)
    if (walk->layouts[index].matches > walk->layout->matches)
      walk->layout = &walk->layouts[index];
  return walk->layout->matches > 3 * walk->layout->mismatches;
}

// Returns what the tcaches say about a block. Blocks must be asked for in order of address.
static enum jemalloc_block_kind kind_of(struct walk *walk, struct mp_range block) {
  enum jemalloc_block_kind kind = JEMALLOC_LIVE;
  for (; walk->next_exception < walk->heap.exceptions->len; walk->next_exception++) {
    const struct jemalloc_exception *exception =
        &g_array_index(walk->heap.exceptions, struct jemalloc_exception, walk->next_exception);
    if (exception->address >= mp_range_end(block))
      break;
    if (exception->kind > kind &&
        (exception->kind == JEMALLOC_METADATA ? exception->address >= block.start
                                              : exception->address == block.start))
      kind = exception->kind;
  }
  return kind;
}

// Reports a block that its extent counts as allocated.
static void report_block(struct walk *walk, struct mp_range block, struct bin_usage *usage) {
  const struct walk_output *output = walk->heap.output;
  switch (kind_of(walk, block)) {
  case JEMALLOC_LIVE:
    output->add_block(output->context, block, block.size);
    usage->used += block.size;
    break;
  case JEMALLOC_CACHED:
    usage->free += block.size;
    usage->cached += block.size;
    break;
  case JEMALLOC_UNCERTAIN:
    output->add_unwalked(output->context, block);
    break;
  case JEMALLOC_METADATA:
    break;
  }
}

// Reports memory that is damaged, or else in the middle of a change.
static void report_unwalked(struct walk *walk, struct mp_range range) {
  walk->heap.is_busy |= walk->heap.may_be_changing;
  walk->heap.output->add_unwalked(walk->heap.output->context, range);
}

// Extends the memory in doubt up to `limit`, within its region.
static void extend_doubt(struct walk *walk, uint64_t limit) {
  const uint64_t end = mp_range_end(walk->doubt);
  const struct image_region *region = image_region_at(walk->heap.cache->image, end - 1);
  if (region)
    walk->doubt.size += mp_excess(mp_min(limit, mp_range_end(region->range)), end);
}

// Reports the memory in doubt, if there is any, now that an extent begins at `limit`.
static void end_doubt(struct walk *walk, uint64_t limit) {
  if (!walk->doubt.size)
    return;
  extend_doubt(walk, limit);
  report_unwalked(walk, walk->doubt);
  walk->doubt.size = 0;
}

// Adds the range to the memory in doubt.
static void skip_damage(void *context, struct mp_range range) {
  struct walk *walk = context;
  if (walk->doubt.size)
    extend_doubt(walk, range.start);
  if (mp_range_end(walk->doubt) != range.start)
    end_doubt(walk, range.start);
  if (!walk->doubt.size)
    walk->doubt.start = range.start;
  walk->doubt.size += range.size;
}

// Until a thread has set up a new slab, the slab may look full, or like one sampled block.
static bool may_be_new_slab(const struct walk *walk, const struct jemalloc_extent *extent,
                            const struct decoded *decoded) {
  return decoded->state == ACTIVE && decoded->class < walk->layout->small_classes &&
         (!decoded->is_slab || !decoded->free_count) &&
         points_into(walk->heap.in_use,
                     (struct mp_range){extent->record_address, BITMAP_OFFSET + 1});
}

static bool report_extent(void *context, const struct jemalloc_extent *extent) {
  struct walk *walk = context;
  const struct walk_output *output = walk->heap.output;
  end_doubt(walk, extent->range.start);
  struct decoded decoded;
  if (!decode(&walk->heap, walk->layout, extent, &decoded) || decoded.state > RETAINED ||
      may_be_new_slab(walk, extent, &decoded)) {
    report_unwalked(walk, extent->range);
    return true;
  }
  output->add_allocator_memory(output->context, extent->range);
  bool *has_arena = &walk->has_arena[extent->record.bits % MP_COUNT(walk->has_arena)];
  walk->unused.arenas += !*has_arena;
  *has_arena = true;
  if (decoded.state == DIRTY || decoded.state == MUZZY) {
    walk->unused.free += extent->range.size;
    walk->unused.returnable +=
        resident_pages_in(walk->heap.cache->image, extent->range, MP_SMALLEST_PAGE_SIZE);
  } else if (decoded.state == ACTIVE && decoded.is_slab) {
    struct bin_usage *usage = &walk->classes[decoded.class];
    usage->free += decoded.free_count * decoded.block_size;
    for (uint64_t index = 0; index < decoded.block_count; index++)
      if (!(decoded.bitmap[index / 64] >> index % 64 & 1))
        report_block(
            walk,
            (struct mp_range){extent->range.start + index * decoded.block_size, decoded.block_size},
            usage);
  } else if (decoded.state == ACTIVE) {
    const bool is_padded =
        decoded.class >= walk->layout->small_classes &&
        (walk->layout->pads_large_blocks || extent->record.address != extent->range.start);
    const uint64_t room = extent->range.size - (is_padded ? 1U << walk->heap.tree.page_bits : 0);
    report_block(walk, (struct mp_range){extent->record.address, mp_min(decoded.block_size, room)},
                 &walk->large);
  }
  return true;
}

static void report_usage(struct walk *walk) {
  const struct walk_output *output = walk->heap.output;
  for (unsigned class = 0; class < walk->layout->small_classes; class++) {
    struct bin_usage *usage = &walk->classes[class];
    snprintf(usage->name, sizeof usage->name, "size class %" PRIu64, walk->layout->sizes[class]);
    if (usage->used || usage->free)
      output->add_usage(output->context, usage);
  }
  output->add_usage(output->context, &walk->large);
  output->add_usage(output->context, &walk->unused);
}

static enum walk_status walk_heap(struct walk *walk) {
  struct jemalloc *heap = &walk->heap;
  const struct walk_output *output = heap->output;
  if (!jemalloc_find_base_blocks(heap))
    return module_name_has(heap->module, "libjemalloc") ? WALK_UNKNOWN_VERSION : WALK_ABSENT;
  if (!jemalloc_find_tree(heap) || !choose_layout(walk))
    return WALK_UNKNOWN_VERSION;
  // Before 5.2, a build without statistics has tcaches that nothing points to.
  const bool is_before_5_3 = walk->layout->format->is_before_5_3;
  if (!jemalloc_read_tcaches(heap, is_before_5_3, walk->layout->small_classes) && is_before_5_3)
    return WALK_UNKNOWN_VERSION;

  for (size_t index = 0; index < heap->base_blocks->len; index++)
    output->add_allocator_memory(output->context,
                                 g_array_index(heap->base_blocks, struct mp_range, index));
  for (size_t index = 0; index < heap->broken->len; index++)
    report_unwalked(walk, g_array_index(heap->broken, struct mp_range, index));
  jemalloc_visit_extents(heap, &(struct jemalloc_visitor){report_extent, skip_damage, walk});
  end_doubt(walk, UINT64_MAX);
  report_usage(walk);
  return heap->is_busy ? WALK_BUSY : WALK_DONE;
}

static enum walk_status walk_module(struct image_cache *cache, const struct image_module *module,
                                    const struct walk_output *output) {
  g_autoptr(GArray) base_blocks = g_array_new(false, false, sizeof(struct mp_range));
  g_autoptr(GArray) first_blocks = g_array_new(false, false, sizeof(struct mp_range));
  g_autoptr(GArray) broken = g_array_new(false, false, sizeof(struct mp_range));
  g_autoptr(GArray) exceptions = g_array_new(false, false, sizeof(struct jemalloc_exception));
  struct walk walk = {.heap = {.cache = cache,
                               .module = module,
                               .output = output,
                               .base_blocks = base_blocks,
                               .first_blocks = first_blocks,
                               .exceptions = exceptions,
                               .broken = broken,
                               .may_be_changing = may_be_in_allocator(cache->image)},
                      .large.name = "large blocks",
                      .unused.name = "unused pages"};
  const enum walk_status status = walk_heap(&walk);
  if (walk.heap.in_use)
    g_array_unref(walk.heap.in_use);
  return status;
}

enum walk_status walk_jemalloc(const struct process_image *image,
                               const struct walk_output *output) {
  return walk_each_module(image, output, walk_module);
}
