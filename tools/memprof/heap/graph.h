// The heap as a graph. Each live block is a node, and each pointer from one block to another is an
// edge. A *block source* adds the nodes, heap/edges.h reads the edges, and everything after that
// works on the graph alone.
//
// Each node has a *label*, by which the results are summed: the number of a stack, a type or a
// size, as the block source chooses. Labels are small numbers, since tables are indexed by them. A
// block with label 0 keeps others alive but is not counted, like a block from before a fork.
//
// Invariant: nodes are sorted by address. They may overlap, if the source has a stale block.
#pragma once

#include "heap/spill.h"

#include <memprof/extension_format.h>

// Flags that make a block a root.
enum {
  NODE_EXCUSED = 1 << 0,      // The program has declared that it is no leak.
  NODE_OF_ALLOCATOR = 1 << 1, // The allocator has taken it for itself.
};
// A flag for a block whose contents no code can use any more. It has no edges.
enum { NODE_ABANDONED = 1 << 2 };
// A flag for a block that the program is just freeing. Its contents may have been copied or moved.
enum { NODE_BEING_FREED = 1 << 3 };

struct graph_node {
  uint64_t start : 48;
  uint64_t high_size : 8;
  uint64_t flags : 8;
  uint32_t low_size;
  uint32_t label;
};

// A node's edges. An edge is its target's index plus 1, and 0 ends a list of edges. Most blocks
// have at most two, which lie here so that a step along a list costs one cache miss. Otherwise
// `first` has GRAPH_MORE_EDGES set, and the other 63 bits are an index into `more_edges`.
struct graph_links {
  uint32_t first, second;
};
#define GRAPH_MORE_EDGES ((uint32_t)1 << 31)

// Where a root lies, and what it is.
struct heap_root {
  struct mp_range range;
  const void *copy; // Its contents, if they are not in the image's memory, as for registers.
  enum memprof_holder_kind kind;
  uint32_t subject; // A thread's id, or a mapping's mapper.
};

// A pointer from a root to a block.
struct root_pointer {
  uintptr_t source; // Its address.
  uint32_t root;    // An index into `roots`.
  uint32_t target;
};

// The index from addresses to nodes is a radix tree of zones. A zone is cut into about half as many
// buckets as it has blocks. For each, and for the zone's end, `buckets` has the index of the first
// node that starts there or later.
enum { ZONE_BITS = 20, ZONE_TABLE_BITS = 32, ZONES_IN_TABLE = 1 << (ZONE_TABLE_BITS - ZONE_BITS) };
struct graph_zone {
  uint32_t first_bucket;
  uint32_t bucket_bits; // 0 if no block reaches into it.
};

struct heap_graph {
  struct spill_space *space;
  struct spill_array nodes;
  struct spill_array links; // By node.
  struct spill_array more_edges;
  struct spill_array roots;
  struct spill_array root_pointers; // Those of globals come first, then what lasts less long.
  size_t counted;                   // Nodes with a label other than 0.
  uint32_t last_label;              // The highest.
  unsigned all_flags;               // Of any node.

  // The index, which exists only while the edges are read.
  struct mp_range span;      // From the first block to just past the last.
  struct spill_array tables; // Of uint32_t: a table's place in `zones` plus 1, or 0.
  struct spill_array zones, buckets;
};

void graph_init(struct heap_graph *graph, struct spill_space *space);
void graph_drop(struct heap_graph *graph);

// For a block source. Blocks must come by rising address; any other is left out. A graph has room
// for 2^31 - 1 blocks of up to 1 TiB. Lack of room shows in the spill space's `has_failed`.
void graph_add_block(struct heap_graph *graph, struct mp_range block, uint32_t label,
                     unsigned flags);

// Builds the index, after the last block. Returns false if there is no room.
bool graph_index(struct heap_graph *graph);
void graph_drop_index(struct heap_graph *graph);

MP_INLINE const struct graph_node *graph_nodes(const struct heap_graph *graph) {
  return (const struct graph_node *)graph->nodes.items;
}

MP_INLINE struct mp_range node_range(const struct graph_node *node) {
  return (struct mp_range){node->start, (size_t)node->high_size << 32 | node->low_size};
}

// Returns the index of the first node that ends after `address`, or the number of nodes.
size_t graph_first_after(const struct heap_graph *graph, uintptr_t address);

// Returns the bucket for graph_search(), or NULL if no block is near.
MP_INLINE const uint32_t *graph_bucket(const struct heap_graph *graph, uintptr_t address) {
  const uint32_t table = mp_range_holds(graph->span, address)
                             ? ((const uint32_t *)graph->tables.items)[address >> ZONE_TABLE_BITS]
                             : 0;
  if (!table)
    return NULL;
  const struct graph_zone zone =
      ((const struct graph_zone *)
           graph->zones.items)[table - 1 + (address >> ZONE_BITS) % ZONES_IN_TABLE];
  return zone.bucket_bits ? (const uint32_t *)graph->buckets.items + zone.first_bucket +
                                (address % (1 << ZONE_BITS) >> zone.bucket_bits)
                          : NULL;
}

// Returns the last node that starts at or before `address`, which is in the span and that bucket.
MP_INLINE const struct graph_node *graph_search(const struct heap_graph *graph,
                                                const uint32_t *bucket, uintptr_t address) {
  const struct graph_node *node = graph_nodes(graph) + bucket[0] - (bucket[0] > 0);
  for (size_t count = (size_t)(graph_nodes(graph) + bucket[1] - node), half; count > 1;
       count -= half) {
    half = count / 2;
    node += node[half].start <= address ? half : 0;
  }
  return node;
}

MP_INLINE const struct graph_links *graph_links_of(const struct heap_graph *graph, size_t index) {
  return (const struct graph_links *)graph->links.items + index;
}

// Returns the node's list of edges. A short list is copied to `room`.
MP_INLINE const uint32_t *graph_edges(const struct heap_graph *graph, size_t index,
                                      uint32_t room[3]) {
  const struct graph_links links = *graph_links_of(graph, index);
  if (links.first & GRAPH_MORE_EDGES)
    return (const uint32_t *)graph->more_edges.items +
           ((size_t)(links.first - GRAPH_MORE_EDGES) << 32 | links.second);
  room[0] = links.first, room[1] = links.second, room[2] = 0;
  return room;
}
