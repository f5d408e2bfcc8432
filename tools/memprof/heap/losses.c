#include "heap/losses.h"

#include "base/bytes.h"
#include "heap/steps.h"

enum { BATCH = 8, WORD_BITS = 64 };

// A flood fill. Its marks are a bitmap, which stays in the cache longer than the nodes would.
struct flood {
  const struct heap_graph *graph;
  uint64_t *marks;
  struct spill_array waiting; // A stack of nodes.
  size_t marked;
  struct steps steps;
};

MP_INLINE bool has_bit(const uint64_t *bitmap, size_t index) {
  return bitmap[index / WORD_BITS] >> index % WORD_BITS & 1;
}

// Marks a node and makes it wait, unless it is marked already.
MP_INLINE void enter(struct flood *flood, uint32_t index) {
  if (has_bit(flood->marks, index))
    return;
  flood->marks[index / WORD_BITS] |= (uint64_t)1 << index % WORD_BITS;
  flood->marked++;
  __builtin_prefetch(graph_links_of(flood->graph, index));
  SPILL_APPEND(&flood->waiting, uint32_t, index);
}

// Adds a node to its label's step under `parent`. Returns that step, or 0 if it is not counted.
static uint32_t count_in(struct steps *steps, uint32_t parent, const struct graph_node *node) {
  const uint32_t number = node->label ? steps_find(steps, parent, node->label) : 0;
  if (number) {
    step_at(steps, number)->bytes += node_range(node).size;
    step_at(steps, number)->blocks++;
  }
  return number;
}

// Marks all that the waiting nodes lead to. With `counts`, the first of them is a dropped block,
// and the rest are counted as lost with it.
static void spread(struct flood *flood, bool counts) {
  uint32_t dropped = 0;
  while (flood->waiting.count) {
    uint32_t batch[BATCH], room[3]; // The cache misses of a batch overlap.
    size_t count = 0;
    while (count < BATCH && flood->waiting.count)
      batch[count++] = ((const uint32_t *)flood->waiting.items)[--flood->waiting.count];
    for (size_t index = 0; index < count; index++) {
      const uint32_t step =
          counts ? count_in(&flood->steps, dropped, &graph_nodes(flood->graph)[batch[index]]) : 0;
      dropped = dropped ?: step;
      for (const uint32_t *edge = graph_edges(flood->graph, batch[index], room); *edge; edge++)
        enter(flood, *edge - 1);
    }
  }
}

// The first pass floods from each lost block that no earlier flood has reached, and calls it a
// leader. No leader leads to a later one. So going backwards, a leader that is still unmarked has
// no lost block leading to it but those of its own cycle.
static void count_losses(struct flood *flood, size_t words) {
  const struct heap_graph *graph = flood->graph;
  uint64_t *const reached = flood->marks, *const leaders = reached + 2 * words;
  flood->marks = mp_move(reached + words, reached, words * sizeof *reached);
  for (uint32_t index = 0; index < graph->nodes.count; index++) {
    if (has_bit(flood->marks, index) || !graph_nodes(graph)[index].label)
      continue;
    leaders[index / WORD_BITS] |= (uint64_t)1 << index % WORD_BITS;
    enter(flood, index);
    spread(flood, false);
  }
  flood->marks = reached;
  for (uint32_t index = (uint32_t)graph->nodes.count; index--;) {
    if (!has_bit(leaders, index))
      continue;
    enter(flood, index);
    spread(flood, true);
  }
}

static void describe(void *unused, const struct step *step, struct mp_scan_row *row) {
  (void)unused;
  row->retainer.kind = step->parent ? MEMPROF_HOLDER_LOST_WITH : MEMPROF_HOLDER_DROPPED;
  row->retainer.subject = step->label;
}

bool losses_find(const struct heap_graph *graph, struct spill_array *rows) {
  const size_t words = graph->nodes.count / WORD_BITS + 1;
  const struct root_pointer *pointers = graph->root_pointers.items;
  struct spill_array bitmaps = {.space = graph->space};
  struct flood flood = {graph, spill_add(&bitmaps, 3 * words, sizeof(uint64_t)),
                        .waiting.space = graph->space, .steps = steps_in(graph->space)};
  if (!flood.marks)
    return false;
  for (size_t index = 0; index < graph->root_pointers.count; index++)
    enter(&flood, pointers[index].target);
  spread(&flood, false);
  if (flood.marked < graph->nodes.count)
    count_losses(&flood, words);
  const bool succeeded = steps_publish(&flood.steps, rows, describe, NULL);
  steps_drop(&flood.steps);
  spill_drop(&flood.waiting);
  spill_drop(&bitmaps);
  return succeeded;
}
