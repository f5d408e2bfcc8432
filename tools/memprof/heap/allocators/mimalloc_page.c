// Finds the live blocks of one page of mimalloc.
#include "heap/allocators/mimalloc.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MOST_BLOCKS = 1 << 16 }; // A page counts them in 16 bits.

bool mimalloc_page_is_sound(const struct mimalloc *heap, const struct mimalloc_page *page) {
  return page->block_size && page->block_size % 8 == 0 && page->start % 8 == 0 && page->reserved &&
         page->used <= page->capacity && page->capacity <= page->reserved &&
         mp_range_end(page->slices) > page->slices.start &&
         mp_range_holds(page->slices, page->start) &&
         page->block_size <= (mp_range_end(page->slices) - page->start) / page->reserved &&
         page->alignment_gap < page->block_size &&
         image_region_at(heap->cache->image, page->start) &&
         image_region_at(heap->cache->image, page->start + page->reserved * page->block_size - 1);
}

// Sets the block's bit. Returns false if the page has no such block, or if the bit was set.
static bool mark_free(const struct mimalloc_page *page, uint64_t *bitmap, uint64_t block) {
  const uint64_t offset = block - page->start, index = offset / page->block_size;
  if (index >= page->capacity || offset % page->block_size || bitmap[index / 64] >> index % 64 & 1)
    return false;
  bitmap[index / 64] |= UINT64_C(1) << index % 64;
  return true;
}

// Marks the blocks of a list, and adds them to `count`. Returns false if the list is damaged.
static bool mark_list(const struct mimalloc *heap, const struct mimalloc_page *page,
                      uint64_t *bitmap, uint64_t block, uint64_t *count) {
  for (; block; ++*count) {
    const uint64_t *next = mark_free(page, bitmap, block) ? cached_bytes(heap->cache, block) : NULL;
    if (!next)
      return false;
    block = *next;
  }
  return true;
}

// Marks all free blocks of the page. Returns false if the lists and the counts disagree.
static bool mark_page(struct mimalloc *heap, const struct mimalloc_page *page, uint64_t *bitmap) {
  uint64_t count = 0;
  if (!mark_list(heap, page, bitmap, page->free, &count) ||
      !mark_list(heap, page, bitmap, page->local_free, &count) ||
      count + page->used != page->capacity ||
      !mark_list(heap, page, bitmap, page->thread_free, &count))
    return false;
  for (; heap->next_delayed < heap->delayed->len; heap->next_delayed++) {
    const uint64_t block = g_array_index(heap->delayed, uint64_t, heap->next_delayed);
    if (block >= mp_range_end(page->slices))
      break;
    if (block >= page->start && !mark_free(page, bitmap, block))
      return false;
  }
  return true;
}

static struct bin_usage *usage_of(struct mimalloc *heap, uint64_t block_size) {
  if (block_size > MIMALLOC_LARGEST_CLASS)
    return &heap->large;
  struct bin_usage *usage = g_tree_lookup(heap->classes, GSIZE_TO_POINTER(block_size));
  if (!usage) {
    usage = g_new0(struct bin_usage, 1);
    snprintf(usage->name, sizeof usage->name, "size class %" PRIu64, block_size);
    g_tree_insert(heap->classes, GSIZE_TO_POINTER(block_size), usage);
  }
  return usage;
}

// A thread that collects `thread_free` has that list in a register for a while, and the counts do
// not show it. So a page is left out while a thread has its descriptor in a register.
void mimalloc_report_page(struct mimalloc *heap, const struct mimalloc_page *page) {
  const struct walk_output *output = heap->output;
  uint64_t bitmap[MOST_BLOCKS / 64];
  memset(bitmap, 0, mp_round_up(page->capacity, 64) / 8);
  if (points_into(heap->in_use, page->descriptor) || !mark_page(heap, page, bitmap)) {
    heap->is_busy |= heap->may_be_changing;
    output->add_unwalked(output->context, page->slices);
    return;
  }
  uint64_t live = 0;
  for (uint64_t index = 0; index < page->capacity; index++)
    if (!(bitmap[index / 64] >> index % 64 & 1)) {
      const struct mp_range usable = {page->start + index * page->block_size + page->alignment_gap,
                                      page->block_size - page->alignment_gap};
      output->add_block(output->context, usable, page->block_size);
      live++;
    }
  struct bin_usage *usage = usage_of(heap, page->block_size);
  usage->used += live * page->block_size;
  usage->free += (page->capacity - live) * page->block_size;
  if (!live)
    usage->thread_bound = usage->returnable += resident_pages_in(
        heap->cache->image, (struct mp_range){page->start, page->capacity * page->block_size},
        MP_SMALLEST_PAGE_SIZE);
}

void mimalloc_add_unused(struct mimalloc *heap, uint64_t start, uint64_t slices) {
  for (; slices; slices &= slices - 1) {
    const struct mp_range slice = {start + (uint64_t)__builtin_ctzll(slices) * MIMALLOC_SLICE_SIZE,
                                   MIMALLOC_SLICE_SIZE};
    heap->unused.free += slice.size;
    heap->unused.returnable += resident_pages_in(heap->cache->image, slice, MP_SMALLEST_PAGE_SIZE);
  }
}
