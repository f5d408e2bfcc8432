#include "heap/edges.h"

// Values are looked up in batches, so that their cache misses overlap.
enum { BATCH = 64, WORD = sizeof(uintptr_t), TAG_SHIFT = 48 };

// A tagged pointer leads to a member near the start of its block. Without this limit, gigabytes of
// random data would hit a large lost block now and then.
enum { TAGGED_REACH = 4096 };

// The links are only written while the blocks are read. This many nodes have up to 8 MiB.
enum { RELEASE_PERIOD = 1 << 20 };

enum form { PLAIN, TAGGED, PACKED };

// A value that lies near a block.
struct candidate {
  uintptr_t address, source;
  const uint32_t *bucket;
  uint32_t owner; // The index of the node or root that has it.
  enum form form;
};

struct reading {
  struct heap_graph *graph;
  struct heap_memory *memory;
  const struct edge_rules *rules;
  bool is_at_roots;
  uint32_t owner;     // Of the memory that is being read.
  uint32_t open_list; // The node whose edges end `more_edges`, plus 1.
  size_t count;
  struct candidate batch[BATCH + WORD]; // One word adds fewer than WORD.
};

// Whether the candidate points to the block. Below 4 GiB, where a program that is not
// position-independent has its heap, ordinary integers look like addresses.
MP_INLINE bool points_to(const struct candidate *candidate, struct mp_range block) {
  const size_t offset = candidate->address - block.start;
  if (MP_LIKELY(candidate->form == PLAIN)) // `new T[0]` points past a block with only a count.
    return offset < block.size || !offset || (offset == WORD && block.size == WORD);
  if (offset >= block.size || candidate->address <= UINT32_MAX)
    return !offset;
  return candidate->form == PACKED || offset < WORD || (offset < TAGGED_REACH && !(offset % WORD));
}

// Ends the last list in `more_edges`.
static void close_list(struct reading *reading) {
  if (reading->open_list)
    spill_add(&reading->graph->more_edges, 1, sizeof(uint32_t));
  reading->open_list = 0;
}

// Returns the links of the last node that has edges, which `source` becomes. NULL if there is no
// room.
MP_INLINE struct graph_links *links_for(struct heap_graph *graph, uint32_t source) {
  if (graph_has_edges(graph, source))
    return (struct graph_links *)graph->links.items + graph->links.count - 1;
  struct graph_links *links = spill_add(&graph->links, 1, sizeof *links);
  struct link_group *group =
      (struct link_group *)graph->link_groups.items + source / LINK_GROUP_NODES;
  if (links) {
    group->first = group->has_edges ? group->first : (uint32_t)graph->links.count - 1;
    group->has_edges |= 1u << source % LINK_GROUP_NODES;
  }
  return links;
}

// Adds an edge, unless it repeats the last. A node's edges are all added before the next node's.
MP_INLINE void add_edge(struct reading *reading, uint32_t source, uint32_t target) {
  struct spill_array *more = &reading->graph->more_edges;
  struct graph_links *links = links_for(reading->graph, source);
  const uint32_t edge = target + 1;
  if (!links)
    return;
  if (reading->open_list == source + 1) {
    if (((const uint32_t *)more->items)[more->count - 1] != edge)
      SPILL_APPEND(more, uint32_t, edge);
  } else if (!links->first || links->first == edge) {
    links->first = edge;
  } else if (!links->second || links->second == edge) {
    links->second = edge;
  } else {
    close_list(reading);
    const size_t place = more->count;
    uint32_t *list = spill_add(more, 3, sizeof *list);
    if (!list)
      return;
    list[0] = links->first, list[1] = links->second, list[2] = edge;
    *links = (struct graph_links){GRAPH_MORE_EDGES | (uint32_t)(place >> 32), (uint32_t)place};
    reading->open_list = source + 1;
  }
}

// glibc points to the header of a free chunk, which begins in the last word of the block before.
static bool is_header_of_next(uintptr_t address, struct mp_range block) {
  const size_t two_words = (size_t)2 * WORD;
  return address > block.start &&
         address == block.start + mp_round_up(block.size + WORD, two_words) - two_words;
}

// Looks up the batch, and stores the pointers in it.
static void resolve_batch(struct reading *reading) {
  struct heap_graph *graph = reading->graph;
  const struct candidate *const end = reading->batch + reading->count;
  for (const struct candidate *each = reading->batch; each < end; each++)
    graph_prefetch_bucket(graph, each->bucket);
  for (const struct candidate *each = reading->batch; each < end; each++) {
    const uint32_t target = graph_search(graph, each->bucket, each->address);
    const struct mp_range block = node_range(graph_node_at(graph, target));
    if (!points_to(each, block))
      continue;
    if (!reading->is_at_roots) {
      if (target != each->owner)
        add_edge(reading, each->owner, target);
    } else if (!mp_range_holds(reading->rules->glibc, each->source) ||
               !is_header_of_next(each->address, block)) {
      SPILL_APPEND(&graph->root_pointers, struct root_pointer, each->source, each->owner, target);
    }
  }
  reading->count = 0;
}

// Adds a value to the batch, and returns true, if it lies near a block.
MP_INLINE bool consider(struct reading *reading, uintptr_t address, uintptr_t source,
                        enum form form) {
  const uint32_t *bucket = graph_bucket(reading->graph, address);
  if (!bucket)
    return false;
  __builtin_prefetch(bucket);
  reading->batch[reading->count++] =
      (struct candidate){address, source, bucket, reading->owner, form};
  return true;
}

// Considers the packed pointers that begin in `word` and end in `next`. Only those that start
// before `end` count.
MP_INLINE void consider_packed(struct reading *reading, uintptr_t word, uintptr_t next,
                               uintptr_t source, uintptr_t end) {
  // An address has zeros in its seventh byte, and without a tag in its eighth. That rules out text,
  // random data and most pairs of pointers at once, by the usual bit trick for finding a zero byte.
  const uintptr_t ones = UINTPTR_MAX / UINT8_MAX,
                  tops = (next << 8 | word >> 56) | (mp_untagged(UINTPTR_MAX) >> 56 ? next : 0);
  if (!((tops - ones) & ~tops & ones >> 1))
    return;
#pragma GCC unroll 7
  for (unsigned shift = 1; shift < WORD; shift++) {
    const uintptr_t address = mp_untagged(word >> 8 * shift | next << (64 - 8 * shift));
    if (MP_UNLIKELY(mp_range_holds(reading->graph->span, address)) && source + shift + WORD <= end)
      consider(reading, address, source + shift, PACKED);
  }
}

// Loads up to a word, of which only `size` bytes may be there.
MP_INLINE uintptr_t load(const char *bytes, size_t size) {
  uintptr_t word = 0;
  if (MP_LIKELY(size >= WORD))
    __builtin_memcpy(&word, bytes, WORD);
  else
    while (size--)
      word = word << 8 | (uint8_t)bytes[size];
  return word;
}

// Considers each pointer that starts in the view, which is aligned, and ends by `end`.
MP_INLINE void scan_view(struct reading *reading, struct memory_view view, uintptr_t end) {
  const size_t available = view.range.size + view.following;
  end = mp_min(end, view.range.start + available);
  const size_t size = mp_min(view.range.size, mp_excess(end - view.range.start, WORD - 1));
  uintptr_t next = load(view.bytes, available);
  for (size_t offset = 0; offset < size; offset += WORD) {
    const uintptr_t word = next, source = view.range.start + offset;
    next = load(view.bytes + offset + WORD, available - offset - WORD);
    if (!(word | next))
      continue;
    if (!consider(reading, mp_untagged(word), source, PLAIN)) {
      if (word >> TAG_SHIFT)
        consider(reading, word % ((uintptr_t)1 << TAG_SHIFT), source, TAGGED);
      if (source + WORD < end)
        consider_packed(reading, word, next, source, end);
    } else if (MP_UNLIKELY(word <= UINT32_MAX) && source + WORD < end) {
      consider_packed(reading, word, next, source, end); // It may well be no pointer.
    }
    if (reading->count >= BATCH)
      resolve_batch(reading);
  }
}

// Considers the pointers in a range of the image's memory.
MP_INLINE void scan_range(struct reading *reading, struct mp_range range, uintptr_t read_limit) {
  const uintptr_t start = mp_round_up(range.start, WORD), end = mp_range_end(range);
  for (struct mp_range rest = {start, mp_excess(end, start)}; rest.size >= WORD;) {
    const struct memory_view view = memory_take_view(reading->memory, &rest, read_limit);
    if (view.range.size)
      scan_view(reading, view, end);
  }
}

// Reads the edges of all nodes. A block's usable size ends where the next block begins.
static void read_blocks(struct reading *reading) {
  const struct heap_graph *graph = reading->graph;
  const struct edge_rules *rules = reading->rules;
  const uintptr_t read_limit = mp_range_end(graph->span);
  for (size_t index = 0; index < graph->nodes.count && !graph->space->has_failed; index++) {
    const struct graph_node node = graph_node_at(graph, index);
    struct mp_range block = node_range(node);
    if (index % RELEASE_PERIOD == RELEASE_PERIOD - 1)
      spill_release(&graph->links);
    if (node.flags & NODE_ABANDONED)
      continue;
    if (rules->usable_size) {
      const size_t room = index + 1 < graph->nodes.count
                              ? nodes_start(&graph->nodes, index + 1) - block.start
                              : SIZE_MAX;
      block.size = mp_max(block.size, mp_min(rules->usable_size(rules->context, block), room));
    }
    reading->owner = (uint32_t)index;
    scan_range(reading, block, read_limit);
  }
  resolve_batch(reading);
  close_list(reading);
}

// Reads the pointers of the roots of one kind.
static void read_roots(struct reading *reading, enum memprof_holder_kind kind) {
  const struct heap_graph *graph = reading->graph;
  for (size_t index = 0; index < graph->roots.count; index++) {
    const struct heap_root *root = (const struct heap_root *)graph->roots.items + index;
    reading->owner = (uint32_t)index;
    if (root->kind == kind && root->copy)
      scan_view(reading, (struct memory_view){root->range, root->copy, 0}, UINTPTR_MAX);
    else if (root->kind == kind)
      scan_range(reading, root->range, 0);
  }
  resolve_batch(reading);
}

// Adds a root of this kind that points to each node with the flag.
static void add_flagged_nodes(struct heap_graph *graph, unsigned flag,
                              enum memprof_holder_kind kind) {
  const uint32_t root = (uint32_t)graph->roots.count;
  if (!(graph->all_flags & flag))
    return;
  SPILL_APPEND(&graph->roots, struct heap_root, .kind = kind);
  for (size_t index = 0; index < graph->nodes.count; index++)
    if (graph_node_at(graph, index).flags & flag)
      SPILL_APPEND(&graph->root_pointers, struct root_pointer, 0, root, (uint32_t)index);
}

void edges_read(struct heap_graph *graph, struct heap_memory *memory,
                const struct edge_rules *rules) {
  static const enum memprof_holder_kind order[] = {
      MEMPROF_HOLDER_GLOBAL, MEMPROF_HOLDER_THREAD_LOCAL, MEMPROF_HOLDER_MAPPING,
      MEMPROF_HOLDER_THREAD, MEMPROF_HOLDER_OTHER,        MEMPROF_HOLDER_EXCUSED};
  struct reading reading = {.graph = graph, .memory = memory, .rules = rules};
  // An array that never moves keeps its huge pages, and room that stays unused takes no memory.
  if (!spill_reserve(&graph->links, graph->nodes.count * sizeof(struct graph_links)) ||
      !spill_add(&graph->link_groups, graph->nodes.count / LINK_GROUP_NODES + 1,
                 sizeof(struct link_group)))
    return;
  read_blocks(&reading);
  reading.is_at_roots = true;
  for (size_t turn = 0; turn < MP_COUNT(order); turn++)
    read_roots(&reading, order[turn]);
  add_flagged_nodes(graph, NODE_OF_ALLOCATOR, MEMPROF_HOLDER_OTHER);
  add_flagged_nodes(graph, NODE_EXCUSED, MEMPROF_HOLDER_EXCUSED);
}
