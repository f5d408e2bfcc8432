// Finds jemalloc's base blocks and its radix tree, and iterates over the tree.
#include "heap/allocators/jemalloc.h"

#include <stdlib.h>

enum {
  PAGE = MP_SMALLEST_PAGE_SIZE,
  CACHE_LINE = 64, // The alignment of arenas, records and tree nodes.
  // An arena follows the block's header and its base_t, which take up to 6 KiB.
  ARENA_PAGES_BACK = 2,
  // base_t has its list of blocks within this many bytes of the first block's start.
  BLOCK_LIST_REACH = 2048,
  // An arena with all its locks takes under 100 KiB of its first block.
  ARENA_REACH = 256 << 10,
  // jemalloc allows 4096 arenas, and an arena's blocks grow geometrically.
  MOST_ARENAS = 4096,
  MOST_BASE_BLOCKS = 64 * MOST_ARENAS,
  // Sample records that are looked up to find the root. Some of them may be stale.
  SAMPLE_RECORDS = 64,
  // jemalloc's globals have a pointer for each arena, a few dozen more, and the root's entries.
  MOST_ROOT_CANDIDATES = 4 * MOST_ARENAS,
};

// base_block_t. Its record describes the part that is not yet allocated.
struct base_block {
  uint64_t size, next;
  struct jemalloc_record rest;
};

// Reads the header of a base block. Returns false if there is none at `address`.
static bool read_base_block(const struct jemalloc *heap, uint64_t address,
                            struct base_block *block) {
  return address % PAGE == 0 && is_writable_address(heap->cache->image, address) &&
         cached_read(heap->cache, address, block, sizeof *block) && block->size % PAGE == 0 &&
         block->next % PAGE == 0 && block->rest.size < block->size &&
         block->rest.address > address &&
         block->rest.address + block->rest.size == address + block->size &&
         address + block->size > address &&
         is_writable_address(heap->cache->image, address + block->size - 1);
}

// Adds the list of blocks that begins at `address`, up to one that is in `seen`.
static void add_block_list(struct jemalloc *heap, GHashTable *seen, uint64_t address) {
  struct base_block block;
  while (heap->base_blocks->len < MOST_BASE_BLOCKS && read_base_block(heap, address, &block) &&
         g_hash_table_add(seen, GSIZE_TO_POINTER(address))) {
    const struct mp_range range = {address, block.size};
    g_array_append_val(heap->base_blocks, range);
    address = block.next;
  }
}

// Globals point to every arena, which lies in the oldest of its own base blocks.
bool jemalloc_find_base_blocks(struct jemalloc *heap) {
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  FOR_EACH_STATIC_WORD(word, heap->cache, heap->module) {
    if (word.value % CACHE_LINE || heap->first_blocks->len == MOST_ARENAS ||
        mp_range_holds(heap->module->range, word.value))
      continue;
    for (uint64_t back = 0; back < ARENA_PAGES_BACK; back++) {
      const uint64_t start = mp_round_down(word.value, PAGE) - back * PAGE;
      struct base_block block;
      if (!read_base_block(heap, start, &block) || block.next ||
          g_hash_table_contains(seen, GSIZE_TO_POINTER(start)))
        continue;
      const struct mp_range first = {start, mp_min(block.rest.address - start, ARENA_REACH)};
      g_array_append_val(heap->first_blocks, first);
      add_block_list(heap, seen, start);
      for (uint64_t offset = sizeof block; offset < BLOCK_LIST_REACH; offset += 8)
        add_block_list(heap, seen, cached_word(heap->cache, start + offset));
    }
  }
  g_array_sort(heap->base_blocks, compare_first_words);
  return heap->base_blocks->len;
}

bool jemalloc_is_metadata(const struct jemalloc *heap, uint64_t address) {
  return bsearch(&address, heap->base_blocks->data, heap->base_blocks->len, sizeof(struct mp_range),
                 compare_with_range);
}

static bool is_leaf_level(const struct jemalloc_tree *tree, unsigned level) {
  return level == 2 || !tree->level_bits[level + 1];
}

// The base 2 logarithm of the bytes that one entry at this level covers.
static unsigned entry_bits(const struct jemalloc_tree *tree, unsigned level) {
  unsigned bits = tree->page_bits;
  while (++level < MP_COUNT(tree->level_bits))
    bits += tree->level_bits[level];
  return bits;
}

// A leaf entry of one word has the size class above the record's address, and flags below it.
static uint64_t record_of_entry(const struct jemalloc_tree *tree, uint64_t entry) {
  return tree->leaf_entry_size == 8 ? mp_round_down(entry << 16 >> 16, CACHE_LINE) : entry;
}

// Looks up `address` below `node`, which is a child of the root. Returns the record's address.
static uint64_t look_up(const struct jemalloc *heap, const struct jemalloc_tree *tree,
                        uint64_t node, uint64_t address) {
  for (unsigned level = 1;; level++) {
    const uint64_t index = (address >> entry_bits(tree, level)) % (1U << tree->level_bits[level]);
    if (is_leaf_level(tree, level))
      return record_of_entry(tree, cached_word(heap->cache, node + index * tree->leaf_entry_size));
    node = cached_word(heap->cache, node + index * 8);
  }
}

struct sample {
  uint64_t record, address;
};

// Collects what looks like records from the base blocks. Returns their number.
static size_t sample_records(const struct jemalloc *heap, struct sample samples[SAMPLE_RECORDS]) {
  size_t count = 0;
  uint64_t done = 0;
  for (size_t index = 0; index < heap->base_blocks->len; index++) {
    const struct mp_range block = g_array_index(heap->base_blocks, struct mp_range, index);
    struct jemalloc_record record;
    for (done = mp_max(done, block.start); done < mp_range_end(block) && count < SAMPLE_RECORDS &&
                                           cached_read(heap->cache, done, &record, sizeof record);
         done += CACHE_LINE)
      if (record.size >= PAGE && record.size < record.address && record.address % PAGE == 0 &&
          is_writable_address(heap->cache->image, record.address) &&
          !jemalloc_is_metadata(heap, record.address))
        samples[count++] = (struct sample){done, record.address};
  }
  return count;
}

// The root is an array in .bss. A global is one of its entries if looking up a record's address
// below it leads back to that record. One such match can be chance, so the most matches win.
bool jemalloc_find_tree(struct jemalloc *heap) {
  // Pages of 4, 16 and 64 KiB, with addresses of 48 bits and of 57 bits.
  static const struct jemalloc_tree shapes[] = {
      {12, 8, {18, 18, 0}, 0},   {14, 8, {17, 17, 0}, 0},   {16, 8, {16, 16, 0}, 0},
      {12, 16, {15, 15, 15}, 0}, {14, 16, {14, 14, 15}, 0}, {16, 16, {13, 14, 14}, 0}};
  struct sample samples[SAMPLE_RECORDS];
  const size_t sample_count = sample_records(heap, samples);
  size_t candidates = 0, most_matches = 0;
  FOR_EACH_STATIC_WORD(word, heap->cache, heap->module) {
    if (word.value % CACHE_LINE || !jemalloc_is_metadata(heap, word.value))
      continue;
    if (++candidates > MOST_ROOT_CANDIDATES)
      break;
    for (const struct jemalloc_tree *shape = shapes; shape < shapes + MP_COUNT(shapes); shape++) {
      size_t matches = 0;
      for (const struct sample *sample = samples; sample < samples + sample_count; sample++)
        if (look_up(heap, shape, word.value, sample->address) == sample->record &&
            ++matches > most_matches) {
          most_matches = matches;
          heap->tree = *shape;
          heap->tree.root = word.address - 8 * (sample->address >> entry_bits(shape, 0));
        }
    }
  }
  return most_matches;
}

struct iteration {
  const struct jemalloc *heap;
  const struct jemalloc_visitor *visitor;
  GHashTable *nodes; // Those visited, so that a corrupt tree cannot repeat one.
  uint64_t done;     // The end of the last extent.
  bool has_ended;
};

// Tells the visitor of the mapped parts of a range about which the tree says nothing usable.
static void skip(const struct iteration *iteration, uint64_t start, uint64_t size) {
  const struct process_image *image = iteration->heap->cache->image;
  if (!iteration->visitor->skip)
    return;
  const struct image_region *region = image_region_at(image, start);
  if (region && mp_range_end(region->range) - start >= size) {
    iteration->visitor->skip(iteration->visitor->context, (struct mp_range){start, size});
    return;
  }
  if (size <= 1U << iteration->heap->tree.page_bits)
    return;
  FOR_EACH_REGION(each, image) {
    const uint64_t low = mp_max(start, each->range.start);
    const uint64_t high = mp_min(start + size, mp_range_end(each->range));
    if (low < high && each->is_writable && !each->inode)
      iteration->visitor->skip(iteration->visitor->context, (struct mp_range){low, high - low});
  }
}

// Handles the leaf entry for the page at `address`, which no earlier extent covers.
static void visit_entry(struct iteration *iteration, uint64_t address, uint64_t entry) {
  const struct jemalloc *heap = iteration->heap;
  const uint64_t page_size = 1U << heap->tree.page_bits;
  struct jemalloc_extent extent = {.record_address = record_of_entry(&heap->tree, entry)};
  if (!extent.record_address)
    return;
  const bool has_record =
      jemalloc_is_metadata(heap, extent.record_address) &&
      cached_read(heap->cache, extent.record_address, &extent.record, sizeof extent.record);
  extent.range = (struct mp_range){address, mp_round_down(extent.record.size, page_size)};
  if (!has_record || mp_round_down(extent.record.address, page_size) != address ||
      mp_range_end(extent.range) <= address ||
      !image_region_at(heap->cache->image, mp_range_end(extent.range) - 1)) {
    skip(iteration, address, page_size);
    return;
  }
  iteration->done = mp_range_end(extent.range);
  iteration->has_ended = !iteration->visitor->visit(iteration->visitor->context, &extent);
}

// Visits the node whose first entry covers the address `start`.
// NOLINTNEXTLINE(misc-no-recursion): the tree has at most three levels.
static void visit_node(struct iteration *iteration, uint64_t node, unsigned level, uint64_t start) {
  const struct jemalloc *heap = iteration->heap;
  const bool is_leaf = is_leaf_level(&heap->tree, level);
  const uint64_t entry_size = is_leaf ? heap->tree.leaf_entry_size : 8;
  const uint64_t count = 1U << heap->tree.level_bits[level];
  const unsigned bits = entry_bits(&heap->tree, level);
  for (uint64_t index = 0; index < count && !iteration->has_ended; index++) {
    const uint64_t address = start + (index << bits), at = node + index * entry_size;
    if (is_leaf && address < iteration->done)
      continue;
    const uint64_t *entry = cached_bytes(heap->cache, at);
    if (!entry) {
      const uint64_t missing = mp_min((PAGE - at % PAGE) / entry_size, count - index);
      skip(iteration, address, missing << bits);
      index += missing - 1;
    } else if (!*entry) {
      continue;
    } else if (is_leaf) {
      visit_entry(iteration, address, *entry);
    } else if (*entry % CACHE_LINE == 0 && jemalloc_is_metadata(heap, *entry) &&
               g_hash_table_add(iteration->nodes, GSIZE_TO_POINTER(*entry / (64 << 10)))) {
      visit_node(iteration, *entry, level + 1, address); // No node is smaller than 64 KiB.
    } else {
      skip(iteration, address, UINT64_C(1) << bits);
    }
  }
}

void jemalloc_visit_extents(const struct jemalloc *heap, const struct jemalloc_visitor *visitor) {
  g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);
  struct iteration iteration = {.heap = heap, .visitor = visitor, .nodes = nodes};
  visit_node(&iteration, heap->tree.root, 0, 0);
}
