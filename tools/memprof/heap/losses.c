#include "heap/losses.h"

#include "base/bytes.h"
#include "heap/steps.h"

enum { BATCH = 16, WORD_BITS = 64, LEAST_STACK_LIMIT = 1024 };

// A flood fill. Its marks are a bitmap, which stays in the cache longer than the nodes would. Nodes
// that overflow its stack are taken up later by address, which is the order of their links.
struct flood {
  const struct heap_graph *graph;
  uint64_t *marks;
  struct spill_array waiting; // A stack of nodes.
  uint64_t *deferred;         // A bitmap of the nodes that did not fit on it.
  size_t deferred_count;
  size_t words; // Of each bitmap.
  size_t marked;
  struct steps steps;
};

MP_INLINE bool has_bit(const uint64_t *bitmap, size_t index) {
  return bitmap[index / WORD_BITS] >> index % WORD_BITS & 1;
}

MP_INLINE void set_bit(uint64_t *bitmap, size_t index) {
  bitmap[index / WORD_BITS] |= (uint64_t)1 << index % WORD_BITS;
}

// Marks a node, unless it is marked already. It waits if it has edges or is to be counted.
MP_INLINE void enter(struct flood *flood, uint32_t index, bool counts) {
  if (has_bit(flood->marks, index))
    return;
  set_bit(flood->marks, index);
  flood->marked++;
  if (!counts && !graph_has_edges(flood->graph, index))
    return;
  // With this limit, a pass over `deferred` follows at least as much other work.
  if (flood->waiting.count < flood->words + LEAST_STACK_LIMIT) {
    SPILL_APPEND(&flood->waiting, uint32_t, index);
  } else {
    set_bit(flood->deferred, index);
    flood->deferred_count++;
  }
}

// Adds a node to its label's step under `parent`. Returns that step, or 0 if it is not counted.
static uint32_t count_in(struct steps *steps, uint32_t parent, struct graph_node node) {
  const uint32_t number = node.label ? steps_find(steps, parent, node.label) : 0;
  if (number) {
    step_at(steps, number)->bytes += node_range(node).size;
    step_at(steps, number)->blocks++;
  }
  return number;
}

// Moves the next deferred nodes from `*word` on to the empty stack. Returns false if none is left.
static bool resume_deferred(struct flood *flood, size_t *word) {
  if (!flood->deferred_count)
    return false;
  while (!flood->deferred[*word])
    *word = *word + 1 < flood->words ? *word + 1 : 0;
  for (uint64_t *bits = &flood->deferred[*word]; *bits; *bits &= *bits - 1, flood->deferred_count--)
    SPILL_APPEND(&flood->waiting, uint32_t,
                 (uint32_t)(*word * WORD_BITS) + (uint32_t)__builtin_ctzl(*bits));
  return true;
}

// Marks all that the waiting nodes lead to. With `counts`, the first of them is a dropped block,
// and the rest are counted as lost with it.
static void spread(struct flood *flood, bool counts) {
  uint32_t dropped = 0;
  for (size_t word = 0; flood->waiting.count || resume_deferred(flood, &word);) {
    uint32_t batch[BATCH], room[BATCH][3]; // The cache misses of a batch overlap.
    const uint32_t *edges[BATCH];
    const size_t count = mp_min(flood->waiting.count, BATCH);
    for (size_t index = 0; index < count; index++) {
      batch[index] = ((const uint32_t *)flood->waiting.items)[--flood->waiting.count];
      __builtin_prefetch(graph_links_of(flood->graph, batch[index]));
    }
    for (size_t index = 0; index < count; index++)
      __builtin_prefetch(edges[index] = graph_edges(flood->graph, batch[index], room[index]));
    for (size_t index = 0; index < count; index++) {
      const uint32_t step =
          counts ? count_in(&flood->steps, dropped, graph_node_at(flood->graph, batch[index])) : 0;
      dropped = dropped ?: step;
      for (const uint32_t *edge = edges[index]; *edge; edge++)
        enter(flood, *edge - 1, counts);
    }
  }
}

// The first pass floods from each lost block that no earlier flood has reached, and calls it a
// leader. No leader leads to a later one. So going backwards, a leader that is still unmarked has
// no lost block leading to it but those of its own cycle.
static void count_losses(struct flood *flood) {
  const size_t words = flood->words;
  const struct heap_graph *graph = flood->graph;
  uint64_t *const reached = flood->marks, *const leaders = reached + 2 * words;
  flood->marks = mp_move(reached + words, reached, words * sizeof *reached);
  for (uint32_t index = 0; index < graph->nodes.count; index++) {
    if (has_bit(flood->marks, index) || !graph_node_at(graph, index).label)
      continue;
    set_bit(leaders, index);
    enter(flood, index, false);
    spread(flood, false);
  }
  flood->marks = reached;
  for (uint32_t index = (uint32_t)graph->nodes.count; index--;) {
    if (!has_bit(leaders, index))
      continue;
    enter(flood, index, true);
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
  struct flood flood = {graph, spill_add(&bitmaps, 4 * words, sizeof(uint64_t)), .words = words,
                        .waiting.space = graph->space, .steps = steps_in(graph->space)};
  if (!flood.marks)
    return false;
  flood.deferred = flood.marks + 3 * words;
  for (size_t index = 0; index < graph->root_pointers.count; index++)
    enter(&flood, pointers[index].target, false);
  spread(&flood, false);
  if (flood.marked < graph->nodes.count)
    count_losses(&flood);
  const bool succeeded = steps_publish(&flood.steps, rows, describe, NULL);
  steps_drop(&flood.steps);
  spill_drop(&flood.waiting);
  spill_drop(&bitmaps);
  return succeeded;
}
