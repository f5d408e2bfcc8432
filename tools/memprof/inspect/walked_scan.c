#include "inspect/walked_scan.h"

#include "detour/code.h"
#include "heap/store_reader.h"
#include "inspect/hidden_mappings.h"
#include "inspect/thread_layout.h"
#include "ledger/reading.h"
#include "support/progress.h"

enum { WORD = sizeof(uint64_t) };
// Smaller blocks are taken to be resident. glibc maps a block of this size by itself.
#define LARGE_BLOCK (128 * MP_KIB)

// Marks a recorded block. Until label_blocks(), its `label` is the mp_ref of its stack entry.
enum { NODE_RECORDED = 1 << 7 };

// Inside glibc's malloc, a thread knows a block by its chunk, which begins two words earlier. The
// allocator's own frames take less of the stack than this many words.
enum { CHUNK_OFFSET = 2 * WORD, ALLOCATOR_FRAME_WORDS = 64 };

void walked_scan_walk(struct walked_scan *self, const struct stored_image *stored,
                      const char *const *folders) {
  walked_scan_close(self);
  self->stored = stored;
  heap_scan_open(&self->scan, &stored->image, folders, true);
  self->slack.space = &self->scan.space;
  walked_heap_find(&self->heap, &stored->image, &self->scan.space);
}

// Merges the runtime's records with the walked blocks. Both come by rising address.
struct matching {
  struct walked_scan *self;
  const struct recorded_scan *records;
  size_t next;
};

// Gives a walked block the stack and the requested size of its record.
static void match_record(void *context, uintptr_t address, const struct mp_live_block *record) {
  struct matching *matching = context;
  const struct spill_array *blocks = &matching->self->heap.blocks;
  struct graph_node *nodes = blocks->items;
  while (matching->next < blocks->count && nodes[matching->next].start < address)
    matching->next++;
  const mp_ref entry = (mp_ref)mp_excess(record->key, matching->records->facts.first_key);
  if (matching->next == blocks->count || nodes[matching->next].start != address || !entry ||
      !mp_ledger_check(matching->records->ledger, entry, offsetof(struct mp_stack_entry, tally)))
    return;
  struct graph_node *node = &nodes[matching->next];
  const uint64_t slack = MIN(mp_excess(node_range(*node).size, record->size), UINT32_MAX),
                 size = node_range(*node).size - slack;
  ((uint32_t *)matching->self->slack.items)[matching->next++] = (uint32_t)slack;
  *node = (struct graph_node){address, size >> 32, NODE_RECORDED, (uint32_t)size, entry};
}

// Marks the blocks that were allocated since attaching. Returns false if they cannot be told.
static bool match_records(struct walked_scan *self, const struct recorded_scan *records) {
  return spill_add(&self->slack, self->heap.blocks.count + 1, sizeof(uint32_t)) &&
         store_for_each_block(&self->scan.memory, &self->scan.space, &records->facts.store, false,
                              match_record, &(struct matching){self, records, 0}) &&
         self->scan.memory.outcome == MEMPROF_MARKING_DONE;
}

// Implements `usable_size` of edge_rules, where recorded blocks have their requested sizes.
static size_t size_with_slack(void *context, struct mp_range block) {
  const struct walked_scan *self = context;
  const size_t index = graph_first_after(&self->scan.graph, block.start) - !block.size;
  return block.size + ((const uint32_t *)self->slack.items)[index];
}

// Makes the blocks the graph's nodes, with the labels that they have so far.
static void build_graph(struct walked_scan *self) {
  struct heap_graph *graph = &self->scan.graph;
  const struct graph_node *nodes = self->heap.blocks.items;
  const size_t count = self->heap.blocks.count;
  for (size_t index = 0; index < count; index++)
    graph_add_block(graph, node_range(nodes[index]), nodes[index].label, nodes[index].flags);
  spill_drop(&self->heap.blocks);
  graph->space->has_failed |= !graph_index(graph);
}

// Implements `frames_of` of typing_input. match_record() has checked the entry.
static size_t frames_of_entry(const void *records, uint32_t ref, uint64_t frames[UINT8_MAX + 1]) {
  const struct mp_ledger_view *ledger = ((const struct recorded_scan *)records)->ledger;
  const struct mp_stack_entry *entry =
      mp_ledger_check(ledger, ref, offsetof(struct mp_stack_entry, tally));
  const size_t depth = MP_LOAD(entry->depth);
  mp_stack_entry_frames(ledger, ref, depth, frames);
  return depth;
}

// What tells a block's label. A container's storage that holds no pointer retains nothing, so
// telling it apart by its field changes no other block's retainers.
static struct label_key key_of_block(const struct walked_scan *self, size_t index) {
  const struct graph_node node = graph_node_at(&self->scan.graph, index);
  const struct typed_block typed = typed_heap_block(self->types, index);
  if (node.flags & NODE_RECORDED)
    return (struct label_key){typed.type, NULL, node_range(node).size, node.label};
  const bool is_leaf = typed.element && typed.element->is_pointer_free &&
                       typed_heap_is_exclusive(self->types, index);
  return (struct label_key){typed.type, is_leaf ? typed_heap_owner(self->types, index) : NULL,
                            node_range(node).size + node.label, 0};
}

// Gives the nodes their final labels. What an allocator drops itself is no leak of the program's:
// tcmalloc makes a default MallocExtension as it starts, and then replaces it.
static void label_blocks(struct walked_scan *self) {
  struct heap_graph *graph = &self->scan.graph;
  struct labeller *labeller = labeller_new(self->labels);
  const char *const dropped = g_intern_static_string("MallocExtension");
  for (size_t index = 0; index < graph->nodes.count; index++) {
    const struct graph_node node = graph_node_at(graph, index);
    const struct mp_range block = node_range(node);
    const struct label_key key = key_of_block(self, index);
    graph_change_node(graph, index, labeller_add(labeller, key),
                      node.flags | (key.type && key.type->name == dropped ? NODE_OF_ALLOCATOR : 0));
    self->live_bytes += key.size;
    if (key.size >= LARGE_BLOCK)
      g_array_append_val(self->large_blocks, block);
  }
  graph->counted = graph->nodes.count;
  graph->last_label = self->labels->len;
  labeller_free(labeller);
}

// Makes a root of each block whose chunk one of the words points to.
static void keep_chunks(struct heap_graph *graph, const uint64_t *words, size_t count) {
  for (const uint64_t *word = words; word < words + count; word++) {
    const size_t index = graph_first_after(graph, *word + CHUNK_OFFSET);
    if (index == graph->nodes.count)
      continue;
    const struct graph_node node = graph_node_at(graph, index);
    if (node.start == *word + CHUNK_OFFSET)
      graph_change_node(graph, index, node.label, node.flags | NODE_OF_ALLOCATOR);
  }
}

// A block that a thread is allocating or freeing may have no pointer to it at this moment.
static void keep_blocks_in_transit(struct walked_scan *self) {
  const struct process_image *image = &self->stored->image;
  if (!may_be_in_allocator(image) && image->stopped->count == 1)
    return;
  FOR_EACH_THREAD(thread, image) {
    uint64_t stack[ALLOCATOR_FRAME_WORDS];
    keep_chunks(&self->scan.graph,
                (const uint64_t *)image->registers->items + thread->first_register,
                thread->general_count);
    keep_chunks(&self->scan.graph, stack,
                image_read_words(image, thread->sp, stack, G_N_ELEMENTS(stack)));
  }
}

// Finds the roots, and reads all pointers.
static void read_pointers(struct walked_scan *self, const struct recorded_scan *records) {
  const struct stored_image *stored = self->stored;
  const bool takes_whole_stacks = may_have_fibers(stored);
  FOR_EACH_THREAD(thread, &stored->image) {
    struct mp_stopped_thread *copy = mp_list_add(&self->threads, 1, sizeof *copy);
    self->scan.space.has_failed |= !copy;
    if (copy) {
      *copy = *thread;
      copy->stack_in_use = takes_whole_stacks ? 0 : thread->stack_in_use;
    }
  }
  // With a module for the allocator, even one where nothing is mapped, the scan takes no memory for
  // glibc's by its looks. The program or an unknown allocator may have used sbrk() too.
  struct root_facts facts = {&self->threads, &stored->registers, find_thread_layout(stored),
                             .allocator = unlocated_memory(1)};
  const size_t own_count = records ? MIN(MP_LOAD(records->ledger->header->resident.extent_count),
                                         records->ledger_size / sizeof(struct mp_range))
                                   : 0;
  g_autofree struct mp_listed_extent *own = g_new(struct mp_listed_extent, own_count + 1);
  if (records)
    facts.extents.own = mp_extents_copy(records->ledger, own, own_count).own;

  const GArray *claimed = self->heap.allocator_memory;
  g_autofree struct mp_listed_extent *extents = g_new(struct mp_listed_extent, claimed->len + 1);
  facts.extents.mappings = (struct mp_extent_cursor){extents, extents};
  FOR_EACH_IN_ARRAY(struct mp_range, range, claimed) {
    *facts.extents.mappings.end++ = (struct mp_listed_extent){
        .start = range->start, .end = mp_range_end(*range), .part = MEMPROF_IN_ALLOCATOR};
  }
  FOR_EACH_IN_ARRAY(struct mp_range, range, self->heap.unwalked) {
    SPILL_APPEND(&self->scan.graph.roots, struct heap_root, *range, .kind = MEMPROF_HOLDER_OTHER);
  }
  keep_blocks_in_transit(self);
  heap_scan_read(
      &self->scan, &facts,
      &(struct edge_rules){.usable_size = records ? size_with_slack : NULL, .context = self});
}

// For a scan without some threads' registers, the pointers in an epoll set, or a mapping. Further
// roots could only make fewer blocks lost, so a result of none is exact. Any other is an upper
// bound. The retention paths exist in either case.
static void doubt_losses(struct walked_scan *self) {
  const struct mp_scan_row *rows = self->scan.rows.items;
  for (size_t index = 0; index < self->scan.rows.count; index++) {
    const struct memprof_holder *row = &rows[index].retainer;
    if (row->kind == MEMPROF_HOLDER_DROPPED || row->kind == MEMPROF_HOLDER_LOST_WITH) {
      self->unreached_bytes += row->bytes;
      self->unreached_blocks += row->blocks;
      self->scan.outcome =
          self->may_lack_mapping ? MEMPROF_MARKING_NO_ACCESS : MEMPROF_MARKING_UNSTOPPED;
    }
  }
}

bool walked_scan_analyse(struct walked_scan *self, const struct recorded_scan *records,
                         struct typer *typer) {
  struct heap_scan *scan = &self->scan;
  self->labels = g_array_new(FALSE, FALSE, sizeof(struct block_label));
  self->large_blocks = g_array_new(FALSE, FALSE, sizeof(struct mp_range));
  if (scan->space.has_failed || (records && !match_records(self, records)))
    return false;
  build_graph(self);
  progress_show("finding types, step", 1, 3);
  self->types = typed_heap_new(&(struct typing_input){typer, scan, &self->stored->threads,
                                                      &self->stored->registers, NODE_RECORDED,
                                                      records ? frames_of_entry : NULL, records});
  label_blocks(self);
  if (!self->heap.allocators->len)
    scan->outcome = MEMPROF_MARKING_UNKNOWN_LAYOUT;
  else if (self->stored->lacks_only_registers ? self->stored->missing->len != 0
                                              : !stored_image_has_all_roots(self->stored))
    scan->outcome =
        self->stored->unknown_threads ? MEMPROF_MARKING_UNSTOPPED : MEMPROF_MARKING_NO_ACCESS;
  progress_show("reading pointers, step", 2, 3);
  if (scan->outcome == MEMPROF_MARKING_DONE)
    read_pointers(self, records);
  self->may_lack_mapping = self->is_from_debugger && scan->outcome == MEMPROF_MARKING_DONE &&
                           points_to_hidden_mapping(scan, self->loader);
  spill_drop(&self->slack);
  self->waste.classes = size_classes_of(main_allocator(&self->heap) ?: "", false);
  self->waste.exact_flag = NODE_RECORDED;
  waste_find(&self->waste, self->types, scan);
  progress_show("following pointers, step", 3, 3);
  scan->keeps_node_rows = typer_has_dwarf(typer);
  heap_scan_analyse(scan, NULL, NULL);
  self->fields = typed_heap_credit_fields(self->types, scan);
  waste_finish(&self->waste, self->types);
  if ((self->stored->unknown_threads || self->lacks_epoll_data || self->may_lack_mapping) &&
      scan->outcome == MEMPROF_MARKING_DONE)
    doubt_losses(self);
  return true;
}

void walked_scan_close(struct walked_scan *self) {
  walked_heap_clear(&self->heap);
  g_clear_pointer(&self->types, typed_heap_free);
  waste_search_clear(&self->waste);
  g_free(self->fields);
  spill_drop(&self->slack);
  heap_scan_close(&self->scan);
  mp_list_drop(&self->threads);
  g_clear_pointer(&self->labels, g_array_unref);
  g_clear_pointer(&self->large_blocks, g_array_unref);
  *self = (struct walked_scan){0};
}
