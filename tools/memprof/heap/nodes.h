// The list of a heap's blocks, sorted by address, in little more than four bytes for each.
//
// Nodes come in groups of 16. In a narrow group, a node is its distance from the group's first, and
// the number of its *kind*: a size, a label and flags, which many blocks share. If one node does
// not fit that form, its group is wide, and has the indexes of whole nodes.
#pragma once

#include "heap/spill.h"

struct graph_node {
  uint64_t start : 48;
  uint64_t high_size : 8;
  uint64_t flags : 8;
  uint32_t low_size;
  uint32_t label;
};

enum { GROUP_NODES = 16, KIND_BITS = 16, KIND_LIMIT = 1 << KIND_BITS };
enum { DISTANCE_LIMIT = 1 << (32 - KIND_BITS) };
#define WIDE_GROUP ((uint64_t)1 << 63)

struct node_list {
  size_t count;
  struct spill_array words;  // Of uint32_t, by node. All ones past the last in a narrow group.
  struct spill_array groups; // Of uint64_t: the first node's start, and perhaps WIDE_GROUP.
  struct spill_array kinds;  // Of graph_node, with a start of 0.
  struct spill_array wide;   // Of graph_node, 16 for each wide group. Unused ones start last.
  struct spill_array kind_cache;
};

struct node_list nodes_in(struct spill_space *space);

// The node must start after the last one. Lack of room shows in the spill space's `has_failed`.
void nodes_append(struct node_list *list, struct graph_node node);

// Replaces a node with one that has the same start.
void nodes_set(struct node_list *list, size_t index, struct graph_node node);

// As spill_release() and spill_drop().
void nodes_release(const struct node_list *list);
void nodes_drop(struct node_list *list);

MP_INLINE struct mp_range node_range(struct graph_node node) {
  return (struct mp_range){node.start, (size_t)node.high_size << 32 | node.low_size};
}

MP_INLINE uintptr_t nodes_start(const struct node_list *list, size_t index) {
  const uint64_t first = ((const uint64_t *)list->groups.items)[index / GROUP_NODES];
  const uint32_t word = ((const uint32_t *)list->words.items)[index];
  return first & WIDE_GROUP ? ((const struct graph_node *)list->wide.items)[word].start
                            : first + (word >> KIND_BITS);
}

MP_INLINE struct graph_node nodes_get(const struct node_list *list, size_t index) {
  const uint64_t first = ((const uint64_t *)list->groups.items)[index / GROUP_NODES];
  const uint32_t word = ((const uint32_t *)list->words.items)[index];
  if (first & WIDE_GROUP)
    return ((const struct graph_node *)list->wide.items)[word];
  struct graph_node node = ((const struct graph_node *)list->kinds.items)[word % KIND_LIMIT];
  node.start = first + (word >> KIND_BITS);
  return node;
}

// Returns the last node that starts at or before `address`. It is one of those from `low` to
// `high`.
MP_INLINE size_t nodes_search(const struct node_list *list, size_t low, size_t high,
                              uintptr_t address) {
  const uint64_t *groups = (const uint64_t *)list->groups.items;
  size_t group = low / GROUP_NODES;
  for (size_t count = high / GROUP_NODES + 1 - group, half; count > 1; count -= half) {
    half = count / 2;
    group += (groups[group + half] & ~WIDE_GROUP) <= address ? half : 0;
  }
  const uint32_t *words = (const uint32_t *)list->words.items + group * GROUP_NODES;
  size_t place = 0;
  if (groups[group] & WIDE_GROUP) {
    const struct graph_node *whole = (const struct graph_node *)list->wide.items + *words;
#pragma GCC unroll 4
    for (size_t half = GROUP_NODES / 2; half; half /= 2)
      place += half & -(size_t)(whole[place + half].start <= address);
  } else {
    const uint64_t beyond = (mp_min(address - groups[group], DISTANCE_LIMIT) + 1) << KIND_BITS;
#pragma GCC unroll 4
    for (size_t half = GROUP_NODES / 2; half; half /= 2)
      place += half & -(size_t)(words[place + half] < beyond);
  }
  return mp_min(group * GROUP_NODES + place, high);
}

MP_INLINE void nodes_prefetch(const struct node_list *list, size_t index) {
  __builtin_prefetch((const uint64_t *)list->groups.items + index / GROUP_NODES);
  __builtin_prefetch((const uint32_t *)list->words.items + index);
}
