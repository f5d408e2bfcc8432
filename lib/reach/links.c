#include "reach/graph.h"

// Words of many nodes are looked up together, so that their cache misses overlap.
enum { BATCH = 64, MOST_CANDIDATES = 8 };

struct batch {
  size_t count;
  struct candidate {
    uintptr_t address;
    const uint32_t *bucket;
    const uintptr_t *word;
    size_t source;
  } list[BATCH + MOST_CANDIDATES];
};

static void add_link(struct mp_links *links, uint32_t target) {
  size_t index = 0;
  while (index < MP_COUNT(links->targets) && links->targets[index] &&
         links->targets[index] != target)
    index++;
  if (index == MP_COUNT(links->targets))
    links->targets[0] = MP_NOT_LINKED;
  else
    links->targets[index] = target;
}

static void resolve(const struct mp_graph *graph, struct batch *batch) {
  const struct mp_node *nodes = mp_graph_nodes(graph);
  const struct candidate *const end = batch->list + batch->count;
  for (const struct candidate *each = batch->list; each < end; each++) {
    __builtin_prefetch(nodes + each->bucket[0]);
    __builtin_prefetch(nodes + each->bucket[1] - 1);
  }
  for (const struct candidate *each = batch->list; each < end; each++) {
    const struct mp_node *target = mp_graph_search(graph, each->bucket, each->address, each->word);
    if (target && target != nodes + each->source)
      add_link((struct mp_links *)graph->links.items + each->source,
               (uint32_t)(target - nodes) + 1);
  }
  batch->count = 0;
}

// Returns false, with none added, if it has too many.
static bool add_candidates(const struct mp_graph *graph, struct batch *batch, size_t number) {
  const struct mp_node *node = mp_graph_nodes(graph) + number;
  struct mp_range rest =
      node->flags & MP_NODE_PARTIAL ? mp_graph_contents(graph, node) : (struct mp_range){0, 0};
  const struct mp_range range =
      rest.size ? mp_graph_take_readable(graph, &rest) : mp_node_range(node);
  size_t count = batch->count;
  if (rest.size)
    return false;
  for (size_t word = 0; word < range.size / sizeof(uintptr_t); word++) {
    const uintptr_t address = ((const uintptr_t *)range.start)[word];
    const uint32_t *bucket = mp_graph_bucket(graph, address);
    if (!bucket)
      continue;
    if (count == batch->count + MOST_CANDIDATES)
      return false;
    __builtin_prefetch(bucket);
    batch->list[count++] =
        (struct candidate){address, bucket, (const uintptr_t *)range.start + word, number};
  }
  batch->count = count;
  return true;
}

void mp_graph_link(struct mp_graph *graph) {
  struct mp_links *links = mp_list_add(&graph->links, graph->nodes.count, sizeof *links);
  struct batch batch = {.count = 0};
  for (size_t number = 0; links && number < graph->nodes.count; number++) {
    if (!add_candidates(graph, &batch, number))
      links[number].targets[0] = MP_NOT_LINKED;
    if (batch.count >= BATCH || number + 1 == graph->nodes.count)
      resolve(graph, &batch);
  }
}
