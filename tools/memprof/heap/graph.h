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

#include "heap/nodes.h"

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

// A node's edges. An edge is its target's index plus 1, and 0 ends a list of edges. Most blocks
// have at most two, which lie here so that a step along a list costs one cache miss. Otherwise
// `first` has GRAPH_MORE_EDGES set, and the other 63 bits are an index into `more_edges`.
struct graph_links {
  uint32_t first, second;
};
#define GRAPH_MORE_EDGES ((uint32_t)1 << 31)

// Which of 32 nodes have edges, and the index of the first one's links. Most blocks have none.
enum { LINK_GROUP_NODES = 32 };
struct link_group {
  uint32_t has_edges, first;
};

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

// The index from addresses to nodes is a radix tree of zones. A zone is cut into about an eighth as
// many buckets as it has blocks. For each, and for the zone's end, `buckets` has the index of the
// first node that starts there or later.
enum { ZONE_BITS = 20, ZONE_TABLE_BITS = 32, ZONES_IN_TABLE = 1 << (ZONE_TABLE_BITS - ZONE_BITS) };
struct graph_zone {
  uint32_t first_bucket;
  uint32_t bucket_bits; // 0 if no block reaches into it.
};

struct heap_graph {
  struct spill_space *space;
  struct node_list nodes;
  struct spill_array link_groups; // Empty until the edges are read.
  struct spill_array links;       // Only for the nodes that have edges.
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

MP_INLINE struct graph_node graph_node_at(const struct heap_graph *graph, size_t index) {
  return nodes_get(&graph->nodes, index);
}

// Replaces a node's label and flags. The caller keeps `counted` and `last_label` true.
void graph_change_node(struct heap_graph *graph, size_t index, uint32_t label, unsigned flags);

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

// Prefetches what graph_search() will read.
MP_INLINE void graph_prefetch_bucket(const struct heap_graph *graph, const uint32_t *bucket) {
  nodes_prefetch(&graph->nodes, bucket[0]);
  nodes_prefetch(&graph->nodes, bucket[1] - (bucket[1] > 0));
}

// Returns the last node that starts at or before `address`, which is in the span and that bucket.
MP_INLINE uint32_t graph_search(const struct heap_graph *graph, const uint32_t *bucket,
                                uintptr_t address) {
  return (uint32_t)nodes_search(&graph->nodes, bucket[0] - (bucket[0] > 0),
                                bucket[1] - (bucket[1] > 0), address);
}

MP_INLINE struct link_group graph_link_group(const struct heap_graph *graph, size_t index) {
  return ((const struct link_group *)graph->link_groups.items)[index / LINK_GROUP_NODES];
}

MP_INLINE bool graph_has_edges(const struct heap_graph *graph, size_t index) {
  return graph_link_group(graph, index).has_edges >> index % LINK_GROUP_NODES & 1;
}

// The builtin would call libgcc, which the helper program lacks.
MP_INLINE uint32_t count_bits(uint32_t bits) {
  bits -= bits >> 1 & 0x55555555;
  bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
  return ((bits + (bits >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

MP_INLINE const struct graph_links *graph_links_of(const struct heap_graph *graph, size_t index) {
  static const struct graph_links none = {0, 0};
  const struct link_group group = graph_link_group(graph, index);
  const uint32_t earlier = group.has_edges & ((1u << index % LINK_GROUP_NODES) - 1);
  return graph_has_edges(graph, index)
             ? (const struct graph_links *)graph->links.items + group.first + count_bits(earlier)
             : &none;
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
