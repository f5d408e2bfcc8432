#include "heap/retention.h"

// A node's state is its step, which is 0 until it is reached, and these two flags.
#define QUEUED ((uint32_t)1 << 31)
#define SHARED ((uint32_t)1 << 30)
#define STEP_MASK (SHARED - 1)

// A step's own words: the step that its blocks pass on, which is its parent if the label is already
// on the path; and how many of its blocks are shared.
enum { PASSED_ON, SHARED_BLOCKS };

enum { MEMO_BITS = 14, AHEAD = 8, WORK_PER_NODE = 80, WORK_PER_EDGE = 8 };

// What one attempt may take. Work is about the bytes read, and is limited in passes over the graph.
struct allowance {
  size_t steps, passes;
};
// These bound the scan's time and memory. A heap with more distinct retention paths than `steps` is
// tried again with stacks told apart by fewer frames.
static const struct allowance modest = {1 << 18, 6}, generous = {1 << 22, 64};
#define LEAST_PASS (64 * MP_MIB)

// What an attempt knows about a label. Merged labels all count as the lowest of them.
struct label {
  uint32_t label; // The label that it counts as, or 0 if no block has it.
  bool is_merged; // This field and the next are used in the label that others count as.
  uint32_t mark;
  struct label_globals globals;
};

struct memo {
  uint32_t step, other, result;
};

struct attempt {
  const struct heap_graph *graph;
  struct spill_array labels;
  size_t depth;
  struct allowance allowance;

  uint32_t *states;      // By node.
  uint32_t *node_labels; // By node: the label that it counts under.
  uint32_t *queue;       // A ring of nodes.
  struct memo *memos;
  size_t queue_start, queue_count;
  uint32_t mark;
  size_t work, first_pass;
  bool has_failed;
  struct steps steps;
  struct root_names names;
  struct spill_array kept; // Of labels, for a moment.
};

static struct label *label_at(const struct attempt *attempt, uint32_t number) {
  return (struct label *)attempt->labels.items + number;
}

#define FOR_EACH_ABOVE(each, attempt, number)                                                      \
  for (const struct step *each = step_at(&(attempt)->steps, number); (each)->parent;               \
       (each) = step_at(&(attempt)->steps, (each)->parent), (attempt)->work += sizeof(void *))

// Returns the step for a block of that label under `parent`, or 0 on failure. Label 0 is no
// retainer.
static uint32_t step_below(struct attempt *attempt, uint32_t parent, uint32_t label) {
  const uint32_t number = parent ? steps_find(&attempt->steps, parent, label) : 0;
  attempt->has_failed |= !number;
  if (!number || step_at(&attempt->steps, number)->own[PASSED_ON])
    return number;
  bool is_known = !label;
  FOR_EACH_ABOVE(above, attempt, parent) { is_known |= above->label == label; }
  step_at(&attempt->steps, number)->own[PASSED_ON] = is_known ? parent : number;
  return number;
}

// The step with its own label, and only those above it that `other` has too.
static uint32_t narrow(struct attempt *attempt, uint32_t number, uint32_t other) {
  const struct step step = *step_at(&attempt->steps, number);
  const uint32_t mark = ++attempt->mark;
  FOR_EACH_ABOVE(above, attempt, other) { label_at(attempt, above->label)->mark = mark; }
  label_at(attempt, step.label)->mark = mark;
  uint32_t base = step.parent; // Nothing from here up is lost.
  size_t below_base = 0;
  attempt->kept.count = 0;
  FOR_EACH_ABOVE(above, attempt, step.parent) {
    uint32_t *kept = label_at(attempt, above->label)->mark == mark
                         ? spill_add(&attempt->kept, 1, sizeof *kept)
                         : NULL;
    if (kept)
      *kept = above->label;
    else
      base = above->parent, below_base = attempt->kept.count;
  }
  while (below_base && attempt->kept.items)
    base = step_below(attempt, base, ((const uint32_t *)attempt->kept.items)[--below_base]);
  attempt->has_failed |= attempt->graph->space->has_failed;
  return step_below(attempt, base, step.label);
}

// narrow(), with a cache of recent results.
static uint32_t narrow_from_memory(struct attempt *attempt, uint32_t number, uint32_t other) {
  struct memo *memo =
      &attempt->memos[mp_hash_word(0, (uint64_t)number << 32 | other) >> (64 - MEMO_BITS)];
  if (memo->step != number || memo->other != other)
    *memo = (struct memo){number, other, narrow(attempt, number, other)};
  return memo->result;
}

// Tells a node of a path that leads to it, and queues the node if that changes its retainers.
MP_INLINE void offer(struct attempt *attempt, uint32_t passed_on, uint32_t index) {
  const uint32_t state = attempt->states[index], before = state & STEP_MASK;
  if (attempt->has_failed)
    return;
  const uint32_t after = before ? narrow_from_memory(attempt, before, passed_on)
                                : step_below(attempt, passed_on, attempt->node_labels[index]);
  if (after == before)
    return;
  attempt->states[index] = after | QUEUED | (before ? SHARED : 0);
  attempt->has_failed |= attempt->steps.list.count > attempt->allowance.steps;
  if (!(state & QUEUED)) {
    const size_t end = attempt->queue_start + attempt->queue_count++,
                 size = attempt->graph->nodes.count;
    attempt->queue[end < size ? end : end - size] = index;
    __builtin_prefetch(graph_links_of(attempt->graph, index));
  }
}

// Prefetches for the nodes that wait a little further on. `next` is the start of the queue.
MP_INLINE void fetch_ahead(const struct attempt *attempt, const uint32_t *next) {
  const struct heap_graph *graph = attempt->graph;
  uint32_t room[3];
  __builtin_prefetch(graph_links_of(graph, next[(size_t)2 * AHEAD]));
  __builtin_prefetch(attempt->states + next[(size_t)2 * AHEAD]);
  const uint32_t *edges = graph_edges(graph, next[AHEAD], room);
  for (size_t index = 0; index < AHEAD && edges[index]; index++) {
    __builtin_prefetch(attempt->states + edges[index] - 1);
    __builtin_prefetch(attempt->node_labels + edges[index] - 1);
  }
}

// Passes each queued node's retainers on along its edges, until nothing changes.
static void propagate(struct attempt *attempt) {
  const size_t size = attempt->graph->nodes.count;
  while (attempt->queue_count && !attempt->has_failed) {
    if (mp_min(attempt->queue_count, size - attempt->queue_start) > (size_t)2 * AHEAD)
      fetch_ahead(attempt, &attempt->queue[attempt->queue_start]);
    const uint32_t index = attempt->queue[attempt->queue_start];
    attempt->queue_start = attempt->queue_start + 1 < size ? attempt->queue_start + 1 : 0;
    attempt->queue_count--;
    const uint32_t state = attempt->states[index] &= ~QUEUED,
                   passed_on = step_at(&attempt->steps, state & STEP_MASK)->own[PASSED_ON];
    uint32_t room[3];
    size_t work = WORK_PER_NODE;
    for (const uint32_t *edge = graph_edges(attempt->graph, index, room); *edge; edge++) {
      __builtin_prefetch(graph_links_of(attempt->graph, *edge - 1));
      offer(attempt, passed_on, *edge - 1);
      work += WORK_PER_EDGE;
    }
    attempt->first_pass += state & SHARED ? 0 : work;
    attempt->work += work;
    attempt->has_failed |= attempt->work > attempt->first_pass * attempt->allowance.passes;
  }
}

// Globals are propagated first, since a global names a block better than a thread that is using it.
static void offer_from_roots(struct attempt *attempt) {
  const struct heap_graph *graph = attempt->graph;
  for (size_t index = 0; index < graph->root_pointers.count && !attempt->has_failed; index++) {
    const struct root_pointer *pointer =
        (const struct root_pointer *)graph->root_pointers.items + index;
    const struct heap_root *roots = graph->roots.items, *root = &roots[pointer->root];
    if (index && roots[pointer[-1].root].kind == MEMPROF_HOLDER_GLOBAL &&
        root->kind != MEMPROF_HOLDER_GLOBAL)
      propagate(attempt);
    const uint32_t name =
        root_names_find(&attempt->names, root, pointer->source,
                        &label_at(attempt, attempt->node_labels[pointer->target])->globals);
    const uint32_t step = name ? steps_find(&attempt->steps, 0, name) : 0;
    attempt->has_failed |= !step;
    offer(attempt, step, pointer->target);
  }
}

// Adds each reachable block to its step.
static void count_blocks(struct attempt *attempt) {
  for (size_t index = 0; index < attempt->graph->nodes.count; index++) {
    const struct graph_node node = graph_node_at(attempt->graph, index);
    if (!attempt->states[index] || !node.label)
      continue;
    struct step *step = step_at(&attempt->steps, attempt->states[index] & STEP_MASK);
    step->bytes += node_range(node).size;
    step->blocks++;
    step->own[SHARED_BLOCKS] += !!(attempt->states[index] & SHARED);
  }
}

static void describe(void *context, const struct step *step, struct mp_scan_row *row) {
  const struct attempt *attempt = context;
  if (!step->parent) {
    root_names_describe(&attempt->names, step->label, row);
    return;
  }
  row->retainer.kind =
      step->own[SHARED_BLOCKS] > step->blocks / 2 ? MEMPROF_HOLDER_SHARED : MEMPROF_HOLDER_BLOCKS;
  row->retainer.subject = step->label;
  row->retainer.detail = label_at(attempt, step->label)->is_merged ? attempt->depth : 0;
}

// Fills `list` with the labels that blocks have, and merges those whose `depth` innermost frames
// are the same, unless `depth` is 0. Returns how many are left, or 0 if there is no room.
static size_t merge_labels(const struct retention_input *input, size_t depth,
                           struct spill_array *list) {
  const struct heap_graph *graph = input->graph;
  struct label *labels = spill_add(list, (size_t)graph->last_label + 1, sizeof *labels);
  struct steps by_hash = steps_in(graph->space); // A step's first own word is the lowest label.
  size_t count = 0;
  for (size_t index = 0; labels && index < graph->nodes.count; index++)
    labels[graph_node_at(graph, index).label].label = graph_node_at(graph, index).label;
  for (size_t number = 1; labels && number <= graph->last_label; number++) {
    struct label *label = &labels[number];
    const uint64_t hash =
        depth && label->label ? input->hash_label(input->context, label->label, depth) : 0;
    const uint32_t place = hash ? steps_find(&by_hash, hash >> 32, (uint32_t)hash) : 0;
    if (place) {
      uint32_t *lowest = step_at(&by_hash, place)->own;
      label->label = *lowest = *lowest ?: label->label;
      labels[*lowest].is_merged = *lowest != number;
    }
    count += label->label == number;
  }
  steps_drop(&by_hash);
  return graph->space->has_failed ? 0 : count;
}

// Fills in `node_labels`. Propagation then does not need the nodes.
static void copy_labels(struct attempt *attempt) {
  const struct heap_graph *graph = attempt->graph;
  for (size_t index = 0; index < graph->nodes.count; index++)
    attempt->node_labels[index] = label_at(attempt, graph_node_at(graph, index).label)->label;
  nodes_release(&graph->nodes);
}

// After the steps have been published: turns each node's state into the number of its row.
static void number_rows(struct attempt *attempt) {
  for (uint32_t *state = attempt->states; state < attempt->states + attempt->graph->nodes.count;
       state++)
    *state = *state ? step_at(&attempt->steps, *state & STEP_MASK)->own[0] : 0;
}

// Computes retention with the attempt's labels and allowance.
static enum memprof_marking run_attempt(struct attempt *attempt, struct spill_array *rows,
                                        struct spill_array *node_rows) {
  const struct heap_graph *graph = attempt->graph;
  struct spill_array by_node = {.space = graph->space}, memos = by_node, passing = by_node;
  attempt->states = spill_add(&by_node, graph->nodes.count, sizeof(uint32_t));
  attempt->node_labels = spill_add(&passing, 2 * graph->nodes.count, sizeof(uint32_t));
  attempt->memos = spill_add(&memos, 1 << MEMO_BITS, sizeof(struct memo));
  if (attempt->states && attempt->node_labels && attempt->memos) {
    attempt->queue = attempt->node_labels + graph->nodes.count;
    copy_labels(attempt);
    offer_from_roots(attempt);
    propagate(attempt);
  }
  spill_drop(&passing);
  spill_release(&graph->links);
  if (attempt->states && !attempt->has_failed && !graph->space->has_failed) {
    count_blocks(attempt);
    if (steps_publish(&attempt->steps, rows, describe, attempt) && node_rows) {
      number_rows(attempt);
      *node_rows = by_node;
      by_node = (struct spill_array){.space = graph->space};
    }
  }
  spill_drop(&by_node);
  spill_drop(&memos);
  spill_drop(&attempt->kept);
  steps_drop(&attempt->steps);
  root_names_drop(&attempt->names);
  return graph->space->has_failed ? MEMPROF_MARKING_NO_MEMORY
         : attempt->has_failed    ? MEMPROF_MARKING_TOO_VARIED
                                  : MEMPROF_MARKING_DONE;
}

// Fewer frames are worth an attempt only if they make fewer labels.
enum memprof_marking retention_find(const struct retention_input *input, struct spill_array *rows) {
  static const size_t depths[] = {0, 16, 8, 4, 2, 1};
  struct spill_space *space = input->graph->space;
  const struct spill_array empty = {.space = space};
  struct spill_array coarsest = empty;
  spill_release(&input->graph->links);
  const size_t fewest = merge_labels(input, input->hash_label ? 1 : 0, &coarsest);
  spill_drop(&coarsest);
  enum memprof_marking outcome = MEMPROF_MARKING_TOO_VARIED;
  for (size_t index = 0, tried = SIZE_MAX;
       index < MP_COUNT(depths) && tried > fewest && outcome == MEMPROF_MARKING_TOO_VARIED;
       index++) {
    struct attempt attempt = {.graph = input->graph,
                              .labels = empty,
                              .depth = depths[index],
                              .first_pass = LEAST_PASS,
                              .steps = steps_in(space),
                              .names = {input->modules, input->threads, empty, steps_in(space)},
                              .kept = empty};
    const size_t count = merge_labels(input, attempt.depth, &attempt.labels);
    attempt.allowance = count == fewest ? generous : modest;
    attempt.allowance.steps = mp_min(attempt.allowance.steps + 4 * count, STEP_MASK / 2);
    if (count < tried)
      outcome = run_attempt(&attempt, rows, input->node_rows);
    tried = count;
    spill_drop(&attempt.labels);
  }
  return outcome;
}
