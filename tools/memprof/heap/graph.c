#include "heap/graph.h"

#define LARGEST_SIZE (((size_t)1 << 40) - 1)
#define ZONE_SIZE ((size_t)1 << ZONE_BITS)
#define ADDRESS_LIMIT ((uintptr_t)1 << 48) // What a node has room for.
enum { NODES_PER_BUCKET = 8, NODE_LIMIT = INT32_MAX };
// The index takes time for each zone that a block covers, used or not. These zones are 16 TiB.
enum { ZONE_LIMIT = 1 << 24 };

void graph_init(struct heap_graph *graph, struct spill_space *space) {
  const struct spill_array empty = {.space = space};
  *graph = (struct heap_graph){space, nodes_in(space), empty,           empty, empty,
                               empty, empty,           .tables = empty, empty, empty};
}

void graph_drop_index(struct heap_graph *graph) {
  graph->span = (struct mp_range){0, 0};
  spill_drop(&graph->tables);
  spill_drop(&graph->zones);
  spill_drop(&graph->buckets);
}

void graph_drop(struct heap_graph *graph) {
  graph_drop_index(graph);
  nodes_drop(&graph->nodes);
  spill_drop(&graph->link_groups);
  spill_drop(&graph->links);
  spill_drop(&graph->more_edges);
  spill_drop(&graph->roots);
  spill_drop(&graph->root_pointers);
}

void graph_add_block(struct heap_graph *graph, struct mp_range block, uint32_t label,
                     unsigned flags) {
  const size_t count = graph->nodes.count, size = mp_min(block.size, LARGEST_SIZE);
  if (block.start >= ADDRESS_LIMIT - size ||
      (count && block.start <= nodes_start(&graph->nodes, count - 1)))
    return;
  graph->space->has_failed |= count == NODE_LIMIT;
  nodes_append(&graph->nodes,
               (struct graph_node){block.start, size >> 32, flags, (uint32_t)size, label});
  graph->counted += label != 0;
  graph->last_label = (uint32_t)mp_max(graph->last_label, label);
  graph->all_flags |= flags;
}

void graph_change_node(struct heap_graph *graph, size_t index, uint32_t label, unsigned flags) {
  struct graph_node node = graph_node_at(graph, index);
  node.label = label;
  node.flags = flags;
  nodes_set(&graph->nodes, index, node);
  graph->all_flags |= flags;
}

// Returns the zone at `start`, and makes its table if need be. NULL if there is no room.
static struct graph_zone *make_zone(struct heap_graph *graph, uintptr_t start) {
  uint32_t *table = (uint32_t *)graph->tables.items + (start >> ZONE_TABLE_BITS);
  if (!*table && graph->zones.count < ZONE_LIMIT &&
      spill_add(&graph->zones, ZONES_IN_TABLE, sizeof(struct graph_zone)))
    *table = (uint32_t)graph->zones.count - ZONES_IN_TABLE + 1;
  return *table ? (struct graph_zone *)graph->zones.items + (*table - 1) +
                      (start >> ZONE_BITS) % ZONES_IN_TABLE
                : NULL;
}

// Fills the buckets of the zone at `start`, in which the nodes from `first` up to `last` start.
static bool index_zone(struct heap_graph *graph, uintptr_t start, uint32_t first, uint32_t last) {
  const unsigned bits =
      (unsigned)mp_max(ZONE_BITS - mp_log2((last - first) / NODES_PER_BUCKET | 1), 1);
  const size_t count = (ZONE_SIZE >> bits) + 1;
  struct graph_zone *zone = make_zone(graph, start);
  uint32_t *buckets = spill_add(&graph->buckets, count, sizeof *buckets);
  if (!zone || !buckets)
    return false;
  *zone = (struct graph_zone){(uint32_t)(graph->buckets.count - count), bits};
  for (size_t bucket = 0; bucket < count; bucket++) {
    while (first < last && nodes_start(&graph->nodes, first) < start + (bucket << bits))
      first++;
    buckets[bucket] = first;
  }
  return true;
}

// Returns the index of the first node that starts at `address` or later, or the number of nodes.
static size_t first_from(const struct node_list *nodes, uintptr_t address) {
  size_t first = 0;
  for (size_t count = nodes->count, half; count; count = half) {
    half = count / 2;
    if (nodes_start(nodes, first + half) < address)
      first += count - half;
  }
  return first;
}

// The index covers one byte more than each block, for a pointer just past its end.
bool graph_index(struct heap_graph *graph) {
  const struct node_list *nodes = &graph->nodes;
  const size_t count = graph->nodes.count;
  uintptr_t zone = 0, covered = 0; // The next to be indexed, and the end of the last node.
  if (graph->space->has_failed ||
      !spill_add(&graph->tables, ADDRESS_LIMIT >> ZONE_TABLE_BITS, sizeof(uint32_t)))
    return false;
  for (uint32_t first = 0, last = 0; first < count || zone < covered;
       first = last, zone += ZONE_SIZE) {
    if (zone >= covered)
      zone = mp_round_down(nodes_start(nodes, first), ZONE_SIZE);
    last = (uint32_t)first_from(nodes, zone + ZONE_SIZE);
    covered = mp_range_end(node_range(nodes_get(nodes, last - 1))) + 1;
    if (!index_zone(graph, zone, first, last))
      return false;
  }
  if (count)
    graph->span = (struct mp_range){nodes_start(nodes, 0), covered - nodes_start(nodes, 0)};
  return true;
}

size_t graph_first_after(const struct heap_graph *graph, uintptr_t address) {
  const size_t first = first_from(&graph->nodes, mp_min(address, ADDRESS_LIMIT) + 1);
  return first - (first && mp_range_holds(node_range(graph_node_at(graph, first - 1)), address));
}
