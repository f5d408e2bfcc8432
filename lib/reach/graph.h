// The heap as a graph, for the leak scan. Each live block is a node. An edge is an aligned word in
// one block that points to or into another. Edges are read from the blocks' memory, unless
// mp_graph_link() has cached them.
//
// Invariant: only pages in `page_ranges` are read, so nothing faults and the kernel allocates no
//            page.
// Context:   every other thread is stopped. Raw system calls alone.
#pragma once

#include "base/arena.h"
#include "base/list.h"
#include "blocks/store.h"
#include "recorder/ledger.h"

enum {
  MP_NODE_PARTIAL = 1 << 0,   // Part of the block cannot be read, or need not be.
  MP_NODE_IGNORED = 1 << 1,   // The program has declared that it is no leak.
  MP_NODE_STRETCHED = 1 << 2, // Its range has one byte more than the block.
  MP_NODE_FIRST_FREE_FLAG = 1 << 3,
  MP_ZONE_BITS = 20,
  MP_ZONE_TABLE_BITS = 34,
};

struct mp_node {
  uint64_t start : 48;
  uint64_t high_size : 8;
  uint64_t flags : 8;
  uint32_t low_size;
  uint32_t stack; // The number of its stack entry, or 0 for a block from before a fork.
};

// A zone is cut into about a quarter as many buckets as it has blocks. For each, and for the
// zone's end, `buckets` has the number of the first node that starts there or later.
struct mp_zone {
  uint32_t first_bucket;
  uint32_t bucket_bits; // 0 if no block reaches into it.
};

// A node's edges, as the numbers of their targets plus 1, followed by zeros.
struct mp_links {
  uint32_t targets[3];
  uint32_t step; // For retention.c, in the same cache line.
};
#define MP_NOT_LINKED UINT32_MAX // As the first: it has more, and its memory must be read.

// The bytes that the allocator lets a block have. It may read the word before the block.
typedef size_t mp_usable_size(uintptr_t start, size_t size);

struct mp_graph {
  struct mp_ledger *ledger;
  mp_usable_size *usable_size; // NULL unless the program may use more than it asked for.
  struct mp_list nodes;        // By address.
  struct mp_list entries;      // Of mp_ref, by number; 0 if it has no block.
  struct mp_list page_ranges;  // Of mp_range, by address, and none touches the next.
  struct mp_list buckets;
  struct mp_list links; // By node, or empty.
  struct mp_range span;
  size_t own_count, ignored_count;
  bool has_neighbours; // Some block begins where one of another stack ends.
  struct mp_arena arena;
  struct mp_zone *zones[1 << (MP_ADDRESS_BITS - MP_ZONE_TABLE_BITS)];
};

// In this order. `graph` starts as zeros, but for its first two fields. False is for no memory.
bool mp_graph_list_blocks(struct mp_graph *graph, const struct mp_store *store);
void mp_graph_add_page_range(void *graph, struct mp_range pages);
bool mp_graph_finish(struct mp_graph *graph);

// For a graph that is gone through several times. Along a list that is scattered in memory, each
// step then waits for the cache once instead of three times. Does nothing when out of memory.
void mp_graph_link(struct mp_graph *graph);

void mp_graph_drop(struct mp_graph *graph);

MP_INLINE struct mp_node *mp_graph_nodes(const struct mp_graph *graph) {
  return (struct mp_node *)graph->nodes.items;
}

MP_INLINE struct mp_range mp_node_range(const struct mp_node *node) {
  return (struct mp_range){node->start, (size_t)node->high_size << 32 | node->low_size};
}

MP_INLINE size_t mp_node_bytes(const struct mp_node *node) {
  return mp_node_range(node).size - !!(node->flags & MP_NODE_STRETCHED);
}

// The first node that ends after `address`, or the end of the list.
const struct mp_node *mp_graph_first_after(const struct mp_graph *graph, uintptr_t address);

// Takes the first readable stretch off `rest`. It is empty if there is none.
struct mp_range mp_graph_take_readable(const struct mp_graph *graph, struct mp_range *rest);

// Where a node's pointers may lie, readable or not.
struct mp_range mp_graph_contents(const struct mp_graph *graph, const struct mp_node *node);

// NULL if no block is near.
MP_INLINE const uint32_t *mp_graph_bucket(const struct mp_graph *graph, uintptr_t address) {
  const struct mp_zone *zone =
      mp_range_holds(graph->span, address) ? graph->zones[address >> MP_ZONE_TABLE_BITS] : NULL;
  if (!zone || !(zone += address % ((size_t)1 << MP_ZONE_TABLE_BITS) >> MP_ZONE_BITS)->bucket_bits)
    return NULL;
  return (const uint32_t *)graph->buckets.items + zone->first_bucket +
         (address % (1 << MP_ZONE_BITS) >> zone->bucket_bits);
}

// Without headers, one past the end of a block is the start of the next. This says whether `source`
// is among the three words of a std::vector over the block before, whose stack is another.
bool mp_graph_is_end_of_vector(const struct mp_node *node, const uintptr_t *source);

// The node that holds `address`, which is in that bucket and was read at `source`. NULL for none.
MP_INLINE struct mp_node *mp_graph_search(const struct mp_graph *graph, const uint32_t *bucket,
                                          uintptr_t address, const uintptr_t *source) {
  struct mp_node *node = mp_graph_nodes(graph) + bucket[0] - (bucket[0] > 0);
  for (size_t count = (size_t)(mp_graph_nodes(graph) + bucket[1] - node), half; count > 1;
       count -= half) {
    half = count / 2;
    node += node[half].start <= address ? half : 0;
  }
  if (MP_UNLIKELY(graph->has_neighbours) && address == node->start &&
      node > mp_graph_nodes(graph) && mp_range_end(mp_node_range(node - 1)) == address &&
      mp_graph_is_end_of_vector(node, source))
    return NULL;
  return mp_range_holds(mp_node_range(node), address) ? node : NULL;
}

// Returns NULL if the node's memory must be read. The targets' own are fetched meanwhile.
MP_INLINE const struct mp_links *mp_graph_links_of(const struct mp_graph *graph, size_t number) {
  const struct mp_links *all = (const struct mp_links *)graph->links.items;
  if (!all || all[number].targets[0] == MP_NOT_LINKED)
    return NULL;
  for (size_t index = 0; index < MP_COUNT(all->targets) && all[number].targets[index]; index++) {
    __builtin_prefetch(mp_graph_nodes(graph) + all[number].targets[index] - 1);
    __builtin_prefetch(all + all[number].targets[index] - 1);
  }
  return all + number;
}

// `source` is NULL for a link.
typedef void mp_edge_visitor(void *context, const uintptr_t *source, struct mp_node *target);

// `range` is readable. Words are taken in batches, so that their cache misses overlap.
MP_INLINE void mp_graph_scan(const struct mp_graph *graph, struct mp_range range,
                             mp_edge_visitor *visit, void *context) {
  enum { BATCH = 16 };
  const uintptr_t *word = (const uintptr_t *)mp_round_up(range.start, sizeof *word),
                  *end = (const uintptr_t *)mp_round_down(mp_range_end(range), sizeof *word);
  while (word < end) {
    struct {
      const uintptr_t *source;
      uintptr_t address; // Another process may be changing shared memory.
      const uint32_t *bucket;
      struct mp_node *target;
    } batch[BATCH];
    size_t count = 0;
    for (; word < end && count < BATCH; word++) {
      const uintptr_t address = mp_untagged(MP_LOAD(*word));
      const uint32_t *bucket = mp_graph_bucket(graph, address);
      if (!bucket)
        continue;
      __builtin_prefetch(bucket);
      __builtin_prefetch((const void *)address);
      batch[count++] = (__typeof__(*batch)){word, address, bucket, NULL};
    }
    for (size_t index = 0; index < count; index++) {
      __builtin_prefetch(mp_graph_nodes(graph) + batch[index].bucket[0]);
      __builtin_prefetch(mp_graph_nodes(graph) + batch[index].bucket[1] - 1);
    }
    for (size_t index = 0; index < count; index++) {
      struct mp_node *target =
          mp_graph_search(graph, batch[index].bucket, batch[index].address, batch[index].source);
      if ((batch[index].target = target) && graph->links.items)
        __builtin_prefetch((const struct mp_links *)graph->links.items +
                           (target - mp_graph_nodes(graph)));
    }
    for (size_t index = 0; index < count; index++)
      if (batch[index].target)
        visit(context, batch[index].source, batch[index].target);
  }
}

// Returns the bytes that it has read.
MP_INLINE size_t mp_graph_scan_node(const struct mp_graph *graph, const struct mp_node *node,
                                    mp_edge_visitor *visit, void *context) {
  const struct mp_links *links = mp_graph_links_of(graph, (size_t)(node - mp_graph_nodes(graph)));
  for (size_t index = 0; links && index < MP_COUNT(links->targets) && links->targets[index];
       index++)
    visit(context, NULL, mp_graph_nodes(graph) + links->targets[index] - 1);
  if (links)
    return sizeof *links;
  const bool is_partial = node->flags & MP_NODE_PARTIAL;
  struct mp_range rest = is_partial ? mp_graph_contents(graph, node) : mp_node_range(node);
  size_t bytes = 0;
  do {
    const struct mp_range readable = is_partial ? mp_graph_take_readable(graph, &rest) : rest;
    mp_graph_scan(graph, readable, visit, context);
    bytes += readable.size;
  } while (is_partial && rest.size);
  return bytes;
}
