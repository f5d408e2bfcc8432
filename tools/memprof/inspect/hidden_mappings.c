#include "inspect/hidden_mappings.h"

#include "resident/region_kinds.h"

#include <glib.h>
#include <string.h>

enum { WORD = sizeof(uint64_t), PAGE = MP_SMALLEST_PAGE_SIZE };
// A block that glibc has mapped by itself begins here in its page. Freeing it leaves a gap too.
enum { MAPPED_BLOCK_OFFSET = 2 * WORD };
// The kernel places a mapping beside another. Its own gaps, as above the brk heap, have terabytes.
#define FARTHEST_NEIGHBOUR ((uint64_t)1 << 38)
// An int that overwrites the low half of an old pointer is usually smaller than this.
#define SMALL_NUMBER ((uint32_t)1 << 20)

struct search {
  struct heap_memory *memory;
  GHashTable *unmapped; // Addresses that the loader has kept of mappings that it has removed.
  bool is_in_loader, has_found;
};

// Returns the unmapped range around the address, or an empty one if a mapping cannot be there.
static struct mp_range gap_at(const struct process_image *image, uint64_t address) {
  const struct image_region *regions = image->regions.items;
  size_t low = 0, high = image->regions.count;
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    if (mp_range_end(regions[middle].range) <= address)
      low = middle + 1;
    else
      high = middle;
  }
  // The stack is placed at random, and the gap before the vDSO is the kernel's data for it.
  if (!low || low == image->regions.count || regions[low].range.start <= address ||
      *regions[low].path == '[' || regions[low].range.start - address >= FARTHEST_NEIGHBOUR)
    return (struct mp_range){0, 0};
  const uint64_t start = mp_range_end(regions[low - 1].range);
  return (struct mp_range){start, regions[low].range.start - start};
}

// Old pointers that are partly overwritten are common, on a stack most of all, and often lead to
// the free space below all mappings. There only an address as mmap() returns it counts. glibc
// remembers the unmapped address after an arena's heap, as the place for the next one.
static bool may_lead_to_mapping(const struct process_image *image, uint64_t word, bool is_stack) {
  if (word <= UINT32_MAX || word >> 48 || (uint32_t)word < SMALL_NUMBER ||
      !(word % MP_ARENA_ALIGNMENT))
    return false;
  if (word % PAGE && (is_stack || word % WORD || word % PAGE == MAPPED_BLOCK_OFFSET))
    return false;
  const struct mp_range gap = gap_at(image, word);
  // A pointer to the end of an array may be the first address after its mapping.
  if (word == gap.start && gap.size >= FARTHEST_NEIGHBOUR)
    return false;
  return gap.size && (!(word % PAGE) || gap.size < FARTHEST_NEIGHBOUR);
}

static void search_words(struct search *self, const char *bytes, size_t size, bool is_stack) {
  for (size_t offset = 0; offset + WORD <= size; offset += WORD) {
    uint64_t word;
    memcpy(&word, bytes + offset, WORD);
    if (!may_lead_to_mapping(self->memory->image, word, is_stack))
      continue;
    if (self->is_in_loader)
      g_hash_table_add(self->unmapped, (void *)word);
    else // The loader's frames have left their copies on the stack only.
      self->has_found |= !is_stack || !g_hash_table_contains(self->unmapped, (void *)word);
  }
}

static void search_range(struct search *self, struct mp_range range, uint64_t read_limit,
                         bool is_stack) {
  const uint64_t start = mp_round_up(range.start, WORD);
  struct mp_range rest = {start, mp_excess(mp_range_end(range), start)};
  while (rest.size >= WORD && !self->has_found) {
    const struct memory_view view = memory_take_view(self->memory, &rest, read_limit);
    search_words(self, view.bytes, view.range.size, is_stack);
  }
}

// Searches either the loader's roots or all others.
static void search_roots(struct search *self, const struct heap_graph *graph,
                         struct mp_range loader) {
  for (size_t index = 0; index < graph->roots.count; index++) {
    const struct heap_root *root = (const struct heap_root *)graph->roots.items + index;
    if (mp_range_holds(loader, root->range.start) != self->is_in_loader)
      continue;
    if (root->copy)
      search_words(self, root->copy, root->range.size, true);
    else
      search_range(self, root->range, 0, root->kind == MEMPROF_HOLDER_THREAD);
  }
}

bool points_to_hidden_mapping(struct heap_scan *scan, uint64_t loader) {
  const struct heap_graph *graph = &scan->graph;
  g_autoptr(GHashTable) unmapped = g_hash_table_new(NULL, NULL);
  struct search self = {&scan->memory, unmapped, .is_in_loader = true};
  struct mp_range of_loader = {0, 0};
  FOR_EACH_MODULE(module, scan->memory.image) {
    if (mp_range_holds(module->range, loader))
      of_loader = module->range;
  }
  search_roots(&self, graph, of_loader);
  self.is_in_loader = false;
  search_roots(&self, graph, of_loader);
  for (size_t index = 0; index < graph->nodes.count && !self.has_found; index++)
    search_range(&self, node_range(graph_node_at(graph, index)), mp_range_end(graph->span), false);
  return self.has_found;
}
