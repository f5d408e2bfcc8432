#include "reach/losses.h"

#include "reach/steps.h"

enum {
  REACHED = MP_NODE_FIRST_FREE_FLAG,
  VISITED = REACHED << 1, // These three are for the lost.
  LEADING = REACHED << 2,
  COUNTED = REACHED << 3,
};

enum { BATCH = 8 };

struct flood {
  struct mp_graph *graph;
  uint32_t *waiting;
  size_t waiting_count;
  unsigned flag; // A node that has it, or is reached, is passed over.
  size_t own_reached;
  struct mp_steps steps;
};

MP_INLINE void enter(void *context, const uintptr_t *source, struct mp_node *node) {
  struct flood *flood = context;
  (void)source;
  if (node->flags & (flood->flag | REACHED))
    return;
  node->flags |= (uint8_t)flood->flag;
  flood->waiting[flood->waiting_count++] = (uint32_t)(node - mp_graph_nodes(flood->graph));
}

static void enter_from_root(void *flood, const struct mp_root *root, const uintptr_t *source,
                            struct mp_node *node) {
  (void)root;
  enter(flood, source, node);
}

static uint32_t count_in(struct mp_steps *steps, uint32_t parent, const struct mp_node *node) {
  const uint32_t number = node->stack ? mp_steps_find(steps, parent, node->stack) : 0;
  if (number) {
    mp_step_at(steps, number)->bytes += mp_node_bytes(node);
    mp_step_at(steps, number)->blocks++;
  }
  return number;
}

// Goes through all that the waiting nodes lead to. With `counts`, the first is the dropped one.
static void spread(struct flood *flood, bool counts) {
  uint32_t dropped = 0;
  while (flood->waiting_count) {
    uint32_t batch[BATCH]; // Their cache misses overlap.
    size_t count = 0;
    for (; count < BATCH && flood->waiting_count; count++)
      mp_graph_links_of(flood->graph, batch[count] = flood->waiting[--flood->waiting_count]);
    for (size_t index = 0; index < count; index++) {
      const struct mp_node *node = &mp_graph_nodes(flood->graph)[batch[index]];
      const uint32_t step = counts ? count_in(&flood->steps, dropped, node) : 0;
      dropped = dropped ?: step;
      flood->own_reached += node->stack != 0;
      mp_graph_scan_node(flood->graph, node, enter, flood);
    }
  }
}

static bool is_left(const struct mp_node *node, unsigned flag) {
  return node->stack && !(node->flags & (flag | REACHED));
}

// No earlier leader leads to a later one. So going backwards, one that is still left has no lost
// block leading to it but those of its own ring.
static void count_losses(struct flood *flood) {
  struct mp_node *const first = mp_graph_nodes(flood->graph), *node = first;
  for (flood->flag = VISITED; node < first + flood->graph->nodes.count; node++) {
    if (!is_left(node, VISITED))
      continue;
    node->flags |= LEADING;
    enter(flood, NULL, node);
    spread(flood, false);
  }
  for (flood->flag = COUNTED; node-- > first;) {
    if (!(node->flags & LEADING))
      continue;
    enter(flood, NULL, node);
    spread(flood, true);
  }
}

static void describe(void *unused, const struct mp_step *step, struct memprof_holder *retainer) {
  (void)unused;
  retainer->kind = step->parent ? MEMPROF_HOLDER_LOST_WITH : MEMPROF_HOLDER_DROPPED;
  retainer->subject = step->label;
}

bool mp_losses_find(struct mp_graph *graph, const struct mp_roots *roots) {
  struct mp_list waiting = {0};
  if (!mp_list_reserve(&waiting, graph->nodes.count, sizeof(uint32_t))) {
    mp_list_drop(&graph->links); // They only save time.
    mp_list_drop(&waiting);
    if (!mp_list_reserve(&waiting, graph->nodes.count, sizeof(uint32_t)))
      return false;
  }
  struct flood flood = {.graph = graph, .waiting = waiting.items, .flag = REACHED};
  mp_roots_scan(roots, graph, enter_from_root, &flood);
  spread(&flood, false);
  if (flood.own_reached < graph->own_count)
    count_losses(&flood);
  const bool succeeded = mp_steps_publish(&flood.steps, graph->ledger, describe, NULL);
  mp_steps_drop(&flood.steps);
  mp_list_drop(&waiting);
  return succeeded;
}
