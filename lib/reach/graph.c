#include "reach/graph.h"

#include "os/mapping.h"

#define LARGEST_SIZE (((size_t)1 << 40) - 1)
#define ZONE_SIZE ((size_t)1 << MP_ZONE_BITS)
#define ZONES_IN_TABLE ((size_t)1 << (MP_ZONE_TABLE_BITS - MP_ZONE_BITS))
enum { NODES_PER_BUCKET = 4, NODE_LIMIT = INT32_MAX };

static uint32_t number_of_entry(struct mp_graph *graph, uint64_t key) {
  const struct mp_ledger *ledger = graph->ledger;
  if (key <= ledger->first_key)
    return 0;
  const mp_ref ref = (mp_ref)(key - ledger->first_key);
  const uint32_t number = ((const struct mp_stack_entry *)mp_ledger_at(&ledger->view, ref))->number;
  if (number >= graph->entries.count &&
      !mp_list_add(&graph->entries, number + 1 - graph->entries.count, sizeof ref))
    return 0;
  ((mp_ref *)graph->entries.items)[number] = ref;
  return number;
}

static void add_node(void *context, uintptr_t address, const struct mp_live_block *block) {
  struct mp_graph *graph = context;
  const size_t size = mp_min(block->size, LARGEST_SIZE);
  const uint32_t stack = number_of_entry(graph, block->key);
  const bool is_ignored = block->cpu & MP_LEAK_IGNORED;
  MP_LIST_APPEND(&graph->nodes, struct mp_node, address, size >> 32,
                 is_ignored ? MP_NODE_IGNORED : 0, (uint32_t)size, stack);
  graph->own_count += stack != 0;
  graph->ignored_count += is_ignored;
}

bool mp_graph_list_blocks(struct mp_graph *graph, const struct mp_store *store) {
  if (!mp_list_reserve(&graph->nodes, store->most_live(), sizeof(struct mp_node)))
    return false;
  store->for_each_in_order(add_node, graph);
  return !graph->nodes.has_failed && !graph->entries.has_failed && graph->nodes.count < NODE_LIMIT;
}

void mp_graph_add_page_range(void *context, struct mp_range pages) {
  struct mp_list *list = &((struct mp_graph *)context)->page_ranges;
  struct mp_range *last = list->count ? (struct mp_range *)list->items + list->count - 1 : NULL;
  if (last && mp_range_end(*last) == pages.start)
    last->size += pages.size;
  else
    MP_LIST_APPEND(list, struct mp_range, pages.start, pages.size);
}

static struct mp_zone *make_zone(struct mp_graph *graph, uintptr_t start) {
  struct mp_zone **table = &graph->zones[start >> MP_ZONE_TABLE_BITS];
  *table = *table ?: mp_arena_take(&graph->arena, ZONES_IN_TABLE * sizeof **table, MP_CACHE_LINE);
  return *table ? *table + (start >> MP_ZONE_BITS) % ZONES_IN_TABLE : NULL;
}

// The nodes from `first` up to `last` start in it.
static bool index_zone(struct mp_graph *graph, uintptr_t start, uint32_t first, uint32_t last) {
  const unsigned bits = MP_ZONE_BITS - mp_log2((last - first) * 2 / NODES_PER_BUCKET | 1);
  const size_t count = (ZONE_SIZE >> bits) + 1;
  struct mp_zone *zone = make_zone(graph, start);
  uint32_t *buckets = mp_list_add(&graph->buckets, count, sizeof *buckets);
  if (!zone || !buckets)
    return false;
  *zone = (struct mp_zone){(uint32_t)(graph->buckets.count - count), bits};
  for (size_t bucket = 0; bucket < count; bucket++) {
    while (first < last && mp_graph_nodes(graph)[first].start < start + (bucket << bits))
      first++;
    buckets[bucket] = first;
  }
  return true;
}

static bool index_nodes(struct mp_graph *graph) {
  const struct mp_node *nodes = mp_graph_nodes(graph);
  const size_t count = graph->nodes.count;
  uintptr_t zone = 0, covered = 0; // The next to be indexed, and the end of the last node.
  if (!mp_list_reserve(&graph->buckets, count * 5 / 8, sizeof(uint32_t)))
    return false;
  for (uint32_t first = 0, last = 0; first < count || zone < covered;
       first = last, zone += ZONE_SIZE) {
    if (zone >= covered)
      zone = mp_round_down(nodes[first].start, ZONE_SIZE);
    while (last < count && nodes[last].start < zone + ZONE_SIZE)
      covered = mp_range_end(mp_node_range(&nodes[last++]));
    if (!index_zone(graph, zone, first, last))
      return false;
  }
  graph->span = count ? (struct mp_range){nodes->start, covered - nodes->start} : graph->span;
  return true;
}

// `new T[0]` points past its block, which holds only the number 0.
static void flag_nodes(struct mp_graph *graph) {
  const struct mp_range *pages = graph->page_ranges.items;
  const struct mp_range *const pages_end = pages + graph->page_ranges.count;
  struct mp_node *const end = mp_graph_nodes(graph) + graph->nodes.count;
  for (struct mp_node *node = mp_graph_nodes(graph); node < end; node++) {
    while (pages < pages_end && mp_range_end(*pages) <= node->start)
      pages++;
    const struct mp_range range = mp_node_range(node);
    const bool is_readable = pages < pages_end && pages->start <= range.start &&
                             mp_range_end(*pages) >= mp_range_end(range);
    if (graph->usable_size || !is_readable)
      node->flags |= MP_NODE_PARTIAL;
    graph->has_neighbours |=
        node + 1 < end && node[1].start == mp_range_end(range) && node[1].stack != node->stack;
    if (range.size == sizeof(size_t) && is_readable && !*(const size_t *)range.start)
      node->low_size++, node->flags |= MP_NODE_STRETCHED;
  }
}

bool mp_graph_finish(struct mp_graph *graph) {
  flag_nodes(graph);
  return !graph->page_ranges.has_failed && index_nodes(graph);
}

void mp_graph_drop(struct mp_graph *graph) {
  mp_list_drop(&graph->nodes);
  mp_list_drop(&graph->entries);
  mp_list_drop(&graph->page_ranges);
  mp_list_drop(&graph->buckets);
  mp_list_drop(&graph->links);
  mp_arena_drop(&graph->arena);
}

// Only the page of `source` is known to be readable.
bool mp_graph_is_end_of_vector(const struct mp_node *node, const uintptr_t *source) {
  const uintptr_t start = node[-1].start, end = node->start;
  const size_t place = (uintptr_t)source % MP_SMALLEST_PAGE_SIZE / sizeof *source;
  return node[-1].stack != node->stack &&
         ((place >= 2 && source[-2] == start && source[-1] - start <= end - start) ||
          (place >= 1 && place + 1 < MP_SMALLEST_PAGE_SIZE / sizeof *source &&
           source[-1] == start && source[1] == end));
}

const struct mp_node *mp_graph_first_after(const struct mp_graph *graph, uintptr_t address) {
  const struct mp_node *node = mp_graph_nodes(graph);
  for (size_t count = graph->nodes.count, half; count; count = half) {
    half = count / 2;
    if (node[half].start <= address)
      node += count - half;
  }
  return node - (node > mp_graph_nodes(graph) && mp_range_holds(mp_node_range(node - 1), address));
}

struct mp_range mp_graph_take_readable(const struct mp_graph *graph, struct mp_range *rest) {
  const struct mp_range *pages = graph->page_ranges.items;
  const struct mp_range *const pages_end = pages + graph->page_ranges.count;
  for (size_t count = graph->page_ranges.count, half; count; count = half) {
    half = count / 2;
    if (mp_range_end(pages[half]) <= rest->start)
      pages += count - half;
  }
  const uintptr_t end = mp_range_end(*rest);
  const uintptr_t start = pages < pages_end ? mp_min(mp_max(pages->start, rest->start), end) : end;
  const uintptr_t stop = pages < pages_end ? mp_min(mp_range_end(*pages), end) : end;
  *rest = (struct mp_range){stop, end - stop};
  return (struct mp_range){start, stop - start};
}

// The record of a block that was freed unseen may have any size before it.
struct mp_range mp_graph_contents(const struct mp_graph *graph, const struct mp_node *node) {
  struct mp_range range = mp_node_range(node), before = {range.start - sizeof(size_t), 1};
  if (!graph->usable_size || !mp_graph_take_readable(graph, &before).size)
    return range;
  const size_t usable = graph->usable_size(range.start, mp_node_bytes(node));
  if (usable - range.size <= range.size / 4 + MP_PAGE_SIZE)
    range.size = usable;
  return range;
}
