#include "heap/nodes.h"

// Kinds are found through a set-associative cache of their numbers. One that has dropped out of it
// is added again.
enum { CACHE_SETS = 1024, CACHE_WAYS = 4, NO_KIND = KIND_LIMIT };

struct node_list nodes_in(struct spill_space *space) {
  const struct spill_array empty = {.space = space};
  return (struct node_list){0, empty, empty, empty, empty, empty};
}

MP_INLINE bool is_of_kind(const struct node_list *list, struct graph_node node, size_t number) {
  const struct graph_node *kind = (const struct graph_node *)list->kinds.items + number;
  return number < list->kinds.count && kind->low_size == node.low_size &&
         kind->label == node.label && kind->flags == node.flags &&
         kind->high_size == node.high_size;
}

// Returns the number of the node's kind, or NO_KIND if there is no room for it.
static uint32_t kind_of(struct node_list *list, struct graph_node node) {
  if (!list->kind_cache.count &&
      !spill_add(&list->kind_cache, CACHE_SETS, CACHE_WAYS * sizeof(uint16_t)))
    return NO_KIND;
  const uint64_t hash = mp_hash_word(node.flags, (uint64_t)node.label << 32 | node.low_size);
  uint16_t *set = (uint16_t *)list->kind_cache.items + (hash >> 16) % CACHE_SETS * CACHE_WAYS;
  for (size_t way = 0; way < CACHE_WAYS; way++)
    if (is_of_kind(list, node, set[way]))
      return set[way];
  struct graph_node *kind =
      list->kinds.count < KIND_LIMIT ? spill_add(&list->kinds, 1, sizeof *kind) : NULL;
  if (!kind)
    return NO_KIND;
  *kind = node;
  kind->start = 0;
  for (size_t way = CACHE_WAYS - 1; way; way--)
    set[way] = set[way - 1];
  return *set = (uint16_t)(list->kinds.count - 1);
}

// Makes a group wide, with room for the nodes that it does not have yet.
static bool widen(struct node_list *list, size_t group) {
  const struct graph_node unused = {.start = ((uint64_t)1 << 48) - 1};
  struct graph_node *whole = spill_add(&list->wide, GROUP_NODES, sizeof *whole);
  if (!whole)
    return false;
  for (size_t place = 0, index = group * GROUP_NODES; place < GROUP_NODES; place++, index++) {
    whole[place] = index < list->count ? nodes_get(list, index) : unused;
    ((uint32_t *)list->words.items)[index] = (uint32_t)(list->wide.count - GROUP_NODES + place);
  }
  ((uint64_t *)list->groups.items)[group] |= WIDE_GROUP;
  return true;
}

// Returns false if there is no room. Neighbours are often of one kind.
MP_INLINE bool store(struct node_list *list, size_t index, struct graph_node node) {
  const uint64_t first = ((const uint64_t *)list->groups.items)[index / GROUP_NODES];
  uint32_t *word = (uint32_t *)list->words.items + index;
  if (!(first & WIDE_GROUP)) {
    const uint64_t distance = node.start - first;
    const uint32_t previous = index ? word[-1] % KIND_LIMIT : 0,
                   kind = distance >= DISTANCE_LIMIT         ? NO_KIND
                          : is_of_kind(list, node, previous) ? previous
                                                             : kind_of(list, node);
    if (kind != NO_KIND) {
      *word = (uint32_t)distance << KIND_BITS | kind;
      return true;
    }
    if (!widen(list, index / GROUP_NODES))
      return false;
  }
  ((struct graph_node *)list->wide.items)[*word] = node;
  return true;
}

void nodes_append(struct node_list *list, struct graph_node node) {
  if (list->count == list->words.count) {
    if (!spill_reserve(&list->groups, (list->groups.count + 1) * sizeof(uint64_t)) ||
        !spill_add(&list->words, GROUP_NODES, sizeof(uint32_t)))
      return;
    SPILL_APPEND(&list->groups, uint64_t, node.start);
    for (size_t index = list->count; index < list->words.count; index++)
      ((uint32_t *)list->words.items)[index] = UINT32_MAX;
  }
  list->count += store(list, list->count, node);
}

void nodes_set(struct node_list *list, size_t index, struct graph_node node) {
  store(list, index, node);
}

void nodes_release(const struct node_list *list) {
  spill_release(&list->words);
  spill_release(&list->groups);
  spill_release(&list->wide);
}

void nodes_drop(struct node_list *list) {
  spill_drop(&list->words);
  spill_drop(&list->groups);
  spill_drop(&list->kinds);
  spill_drop(&list->wide);
  spill_drop(&list->kind_cache);
  list->count = 0;
}
