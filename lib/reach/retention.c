#include "reach/retention.h"

#include "os/mapping.h"
#include "reach/labels.h"
#include "reach/root_names.h"
#include "reach/steps.h"

enum { QUEUED = MP_NODE_FIRST_FREE_FLAG, SHARED = QUEUED << 1 };

// A step's own words: the step that its blocks pass on, which is its parent if the label is already
// on the path; and how many of its blocks are shared.
enum { PASSED_ON, SHARED_BLOCKS };

enum { MEMO_BITS = 14, AHEAD = 8, WORK_PER_NODE = 64 };

// What one attempt may take. Work is in bytes read, and is in passes over the graph.
struct allowance {
  size_t steps, passes;
};
// These bound the scan's time and memory. A heap with more distinct retention paths than `steps` is
// tried again with stacks told apart by fewer frames.
static const struct allowance modest = {1 << 18, 6}, generous = {1 << 22, 64};
#define LEAST_PASS (64 * MP_MIB)

struct attempt {
  struct mp_graph *graph;
  const struct mp_roots *roots;
  struct mp_list labels;
  size_t depth;
  struct allowance allowance;

  struct mp_links *links; // A node's step is 0 until it is reached.
  uint32_t *queue;        // A ring of nodes.
  size_t queue_start, queue_count;
  uint32_t passed_on; // By the node that is being read.
  uint32_t mark;
  enum memprof_holder_kind last_kind; // Of root.
  size_t work, first_pass;
  bool has_failed;
  struct mp_steps steps;
  struct mp_root_names names;
  struct mp_list kept; // Of labels, for a moment.
  struct memo {
    uint32_t step, other, result;
  } memos[1 << MEMO_BITS];
};

static struct mp_label *label_at(const struct attempt *attempt, uint32_t number) {
  return (struct mp_label *)attempt->labels.items + number;
}

#define FOR_EACH_ABOVE(step, attempt, number)                                                      \
  for (const struct mp_step *step = mp_step_at(&(attempt)->steps, number); (step)->parent;         \
       (step) = mp_step_at(&(attempt)->steps, (step)->parent), (attempt)->work += sizeof(void *))

// A block from before a fork has the label 0, and is no retainer. Returns 0 on failure.
static uint32_t step_below(struct attempt *attempt, uint32_t parent, uint32_t label) {
  const uint32_t number = parent ? mp_steps_find(&attempt->steps, parent, label) : 0;
  attempt->has_failed |= !number;
  if (!number || mp_step_at(&attempt->steps, number)->own[PASSED_ON])
    return number;
  bool is_known = !label;
  FOR_EACH_ABOVE(above, attempt, parent) { is_known |= above->label == label; }
  mp_step_at(&attempt->steps, number)->own[PASSED_ON] = is_known ? parent : number;
  return number;
}

// The step with its own label, and only those above it that `other` has too.
static uint32_t narrow(struct attempt *attempt, uint32_t number, uint32_t other) {
  const struct mp_step step = *mp_step_at(&attempt->steps, number);
  const uint32_t mark = ++attempt->mark;
  FOR_EACH_ABOVE(above, attempt, other) { label_at(attempt, above->label)->mark = mark; }
  label_at(attempt, step.label)->mark = mark;
  uint32_t base = step.parent; // Nothing from here up is lost.
  size_t below_base = 0;
  attempt->kept.count = 0;
  FOR_EACH_ABOVE(above, attempt, step.parent) {
    uint32_t *kept = label_at(attempt, above->label)->mark == mark
                         ? mp_list_add(&attempt->kept, 1, sizeof *kept)
                         : NULL;
    if (kept)
      *kept = above->label;
    else
      base = above->parent, below_base = attempt->kept.count;
  }
  while (below_base && attempt->kept.items)
    base = step_below(attempt, base, ((const uint32_t *)attempt->kept.items)[--below_base]);
  attempt->has_failed |= attempt->kept.has_failed;
  return step_below(attempt, base, step.label);
}

static uint32_t narrow_from_memory(struct attempt *attempt, uint32_t number, uint32_t other) {
  struct memo *memo =
      &attempt->memos[mp_hash_word(0, (uint64_t)number << 32 | other) >> (64 - MEMO_BITS)];
  if (memo->step != number || memo->other != other)
    *memo = (struct memo){number, other, narrow(attempt, number, other)};
  return memo->result;
}

MP_INLINE void offer(void *context, const uintptr_t *source, struct mp_node *node) {
  struct attempt *attempt = context;
  const size_t index = (size_t)(node - mp_graph_nodes(attempt->graph));
  const uint32_t before = attempt->links[index].step;
  (void)source;
  if (attempt->has_failed)
    return;
  const uint32_t after =
      before ? narrow_from_memory(attempt, before, attempt->passed_on)
             : step_below(attempt, attempt->passed_on, label_at(attempt, node->stack)->label);
  if (after == before)
    return;
  attempt->links[index].step = after;
  attempt->has_failed |= attempt->steps.list.count > attempt->allowance.steps;
  if (!(node->flags & QUEUED)) {
    const size_t end = attempt->queue_start + attempt->queue_count++,
                 size = attempt->graph->nodes.count;
    attempt->queue[end < size ? end : end - size] = (uint32_t)index;
  }
  node->flags |= before ? QUEUED | SHARED : QUEUED;
}

// `next` is the start of the queue.
MP_INLINE void fetch_ahead(const struct attempt *attempt, const uint32_t *next) {
  const struct mp_graph *graph = attempt->graph;
  const uint32_t far = next[(size_t)2 * AHEAD];
  __builtin_prefetch(mp_graph_nodes(graph) + far);
  __builtin_prefetch(attempt->links + far);
  if (!mp_graph_links_of(graph, next[AHEAD]))
    __builtin_prefetch((const void *)(uintptr_t)mp_graph_nodes(graph)[next[AHEAD]].start);
}

static void propagate(struct attempt *attempt) {
  struct mp_node *nodes = mp_graph_nodes(attempt->graph);
  const size_t size = attempt->graph->nodes.count;
  while (attempt->queue_count && !attempt->has_failed) {
    if (mp_min(attempt->queue_count, size - attempt->queue_start) > (size_t)2 * AHEAD)
      fetch_ahead(attempt, &attempt->queue[attempt->queue_start]);
    const uint32_t index = attempt->queue[attempt->queue_start];
    attempt->queue_start = attempt->queue_start + 1 < size ? attempt->queue_start + 1 : 0;
    attempt->queue_count--;
    nodes[index].flags &= (uint8_t)~QUEUED;
    attempt->passed_on = mp_step_at(&attempt->steps, attempt->links[index].step)->own[PASSED_ON];
    const size_t work =
        WORK_PER_NODE + mp_graph_scan_node(attempt->graph, &nodes[index], offer, attempt);
    attempt->first_pass += nodes[index].flags & SHARED ? 0 : work;
    attempt->work += work;
    attempt->has_failed |= attempt->work / attempt->allowance.passes > attempt->first_pass;
  }
}

static void offer_from_root(void *context, const struct mp_root *root, const uintptr_t *source,
                            struct mp_node *node) {
  struct attempt *attempt = context;
  if (attempt->last_kind == MEMPROF_HOLDER_GLOBAL && root->kind != MEMPROF_HOLDER_GLOBAL)
    propagate(attempt); // A global names a block better than a thread that is using it.
  attempt->last_kind = root->kind;
  const uint32_t name =
      mp_root_names_find(&attempt->names, root, (uintptr_t)source,
                         label_at(attempt, label_at(attempt, node->stack)->label));
  attempt->passed_on = name ? mp_steps_find(&attempt->steps, 0, name) : 0;
  attempt->has_failed |= !attempt->passed_on;
  offer(attempt, source, node);
}

static void count_blocks(struct attempt *attempt) {
  const struct mp_node *nodes = mp_graph_nodes(attempt->graph);
  for (size_t index = 0; index < attempt->graph->nodes.count; index++) {
    if (!attempt->links[index].step || !nodes[index].stack)
      continue;
    struct mp_step *step = mp_step_at(&attempt->steps, attempt->links[index].step);
    step->bytes += mp_node_bytes(&nodes[index]);
    step->blocks++;
    step->own[SHARED_BLOCKS] += !!(nodes[index].flags & SHARED);
  }
}

static void describe(void *context, const struct mp_step *step, struct memprof_holder *retainer) {
  struct attempt *attempt = context;
  if (!step->parent) {
    mp_root_names_describe(&attempt->names, step->label, retainer);
    return;
  }
  retainer->kind =
      step->own[SHARED_BLOCKS] > step->blocks / 2 ? MEMPROF_HOLDER_SHARED : MEMPROF_HOLDER_BLOCKS;
  retainer->subject = step->label;
  retainer->detail = label_at(attempt, step->label)->is_shared ? attempt->depth : 0;
}

static enum memprof_marking run_attempt(struct attempt *attempt) {
  struct mp_graph *graph = attempt->graph;
  attempt->first_pass = LEAST_PASS;
  for (size_t index = 0; index < graph->nodes.count; index++) {
    mp_graph_nodes(graph)[index].flags &= (uint8_t)~(QUEUED | SHARED);
    attempt->links[index].step = 0;
  }
  mp_roots_scan(attempt->roots, graph, offer_from_root, attempt);
  propagate(attempt);
  if (attempt->has_failed)
    return attempt->steps.list.has_failed || attempt->kept.has_failed || attempt->names.has_failed
               ? MEMPROF_MARKING_NO_MEMORY
               : MEMPROF_MARKING_TOO_VARIED;
  count_blocks(attempt);
  return mp_steps_publish(&attempt->steps, graph->ledger, describe, attempt)
             ? MEMPROF_MARKING_DONE
             : MEMPROF_MARKING_NO_MEMORY;
}

static enum memprof_marking attempt_with(struct mp_graph *graph, const struct mp_roots *roots,
                                         size_t depth, struct allowance allowance) {
  struct mp_list queue = {0};
  struct attempt *attempt = mp_map(sizeof *attempt, "memprof retention", 0);
  if (!attempt)
    return MEMPROF_MARKING_NO_MEMORY;
  enum memprof_marking outcome = MEMPROF_MARKING_NO_MEMORY;
  const size_t label_count = mp_labels_give(&attempt->labels, graph, depth);
  if (label_count && graph->links.items &&
      mp_list_reserve(&queue, graph->nodes.count, sizeof(uint32_t))) {
    attempt->graph = graph;
    attempt->roots = roots;
    attempt->depth = depth;
    attempt->allowance = (struct allowance){allowance.steps + 4 * label_count, allowance.passes};
    attempt->links = graph->links.items;
    attempt->queue = queue.items;
    attempt->names.ledger = graph->ledger;
    attempt->names.threads = roots->threads;
    outcome = run_attempt(attempt);
  }
  mp_list_drop(&queue);
  mp_list_drop(&attempt->labels);
  mp_list_drop(&attempt->kept);
  mp_steps_drop(&attempt->steps);
  mp_root_names_drop(&attempt->names);
  mp_unmap(attempt, sizeof *attempt);
  return outcome;
}

static size_t count_labels(const struct mp_graph *graph, size_t depth) {
  struct mp_list labels = {0};
  const size_t count = mp_labels_give(&labels, graph, depth);
  mp_list_drop(&labels);
  return count;
}

// Fewer frames are worth an attempt only if they make fewer labels.
enum memprof_marking mp_retention_find(struct mp_graph *graph, const struct mp_roots *roots) {
  static const size_t depths[] = {0, 16, 8, 4, 2, 1};
  const size_t fewest = count_labels(graph, 1);
  enum memprof_marking outcome = MEMPROF_MARKING_TOO_VARIED;
  for (size_t index = 0, tried = SIZE_MAX;
       index < MP_COUNT(depths) && outcome == MEMPROF_MARKING_TOO_VARIED; index++) {
    const size_t count = count_labels(graph, depths[index]);
    if (count < tried)
      outcome = attempt_with(graph, roots, depths[index], count == fewest ? generous : modest);
    tried = count;
  }
  return outcome;
}
