#include "heap/recorded.h"

#include "base/bytes.h"
#include "heap/losses.h"
#include "heap/store_reader.h"
#include "ledger/reading.h"
#include "ledger/scope_layout.h"

// These bound the memory for a damaged call: 65,536 threads, each with the largest registers.
enum { THREAD_LIMIT = 1 << 16, WORDS_PER_THREAD = MP_VECTOR_WORDS + 128 };
enum { WORD = sizeof(uintptr_t) };

#define TAG_UNIT ((uint64_t)1 << MEMPROF_MODULE_TAG_SHIFT)

enum memprof_marking recorded_copy_ledger(struct recorded_scan *self) {
  self->ledger_space.folders = self->folders;
  self->ledger_view.space = self->ledger_copy.space = &self->ledger_space;
  struct mp_ledger_view *view = spill_add(&self->ledger_view, 1, sizeof *view);
  if (!view)
    return MEMPROF_MARKING_NO_MEMORY;
  if (!image_read(self->image, self->facts.ledger_view, view, sizeof *view))
    return MEMPROF_MARKING_NO_ACCESS;
  size_t count = 0;
  while (count < MP_COUNT(view->granules) && view->granules[count])
    count++;
  if (!count)
    return MEMPROF_MARKING_UNKNOWN_LAYOUT;
  char *copy = spill_add(&self->ledger_copy, count, MP_LEDGER_GRANULE);
  if (!copy)
    return MEMPROF_MARKING_NO_MEMORY;
  for (size_t index = 0; index < MP_COUNT(view->granules); index++) {
    char *granule = index < count ? copy + index * MP_LEDGER_GRANULE : NULL;
    if (granule &&
        !image_read(self->image, (uintptr_t)view->granules[index], granule, MP_LEDGER_GRANULE))
      return MEMPROF_MARKING_NO_ACCESS;
    view->granules[index] = granule;
  }
  view->header = (struct mp_ledger_header *)copy;
  view->counting = mp_counting_in(view->header->run.flags);
  self->ledger = view;
  self->ledger_size = count * MP_LEDGER_GRANULE;
  return MEMPROF_MARKING_DONE;
}

// Appends `count` items from the process to a list.
static enum memprof_marking read_list(const struct process_image *image, struct mp_list *list,
                                      uintptr_t address, size_t count, size_t size) {
  void *items = count ? mp_list_add(list, count, size) : NULL;
  return count && !items                                             ? MEMPROF_MARKING_NO_MEMORY
         : count && !image_read(image, address, items, count * size) ? MEMPROF_MARKING_NO_ACCESS
                                                                     : MEMPROF_MARKING_DONE;
}

enum memprof_marking recorded_add_call(struct recorded_scan *self,
                                       const struct mp_scan_call *call) {
  if (call->thread_count > THREAD_LIMIT ||
      call->register_count > call->thread_count * WORDS_PER_THREAD)
    return MEMPROF_MARKING_UNSTOPPED;
  enum memprof_marking outcome = read_list(self->image, &self->threads, call->threads,
                                           call->thread_count, sizeof call->caller);
  if (outcome == MEMPROF_MARKING_DONE)
    outcome = read_list(self->image, &self->registers, call->registers, call->register_count, WORD);
  struct mp_stopped_thread *threads = self->threads.items, *caller = NULL;
  for (size_t index = 0; index < self->threads.count && !call->are_others_stopped; index++)
    caller = threads[index].pointer == call->caller.pointer ? &threads[index] : caller;
  if (!(caller = caller ?: mp_list_add(&self->threads, 1, sizeof *caller)))
    return MEMPROF_MARKING_NO_MEMORY;
  *caller = call->caller;
  self->unused = call->unused;
  return outcome;
}

// Returns NULL unless the entry lies inside the ledger.
static const struct mp_stack_entry *entry_at(const struct recorded_scan *self, mp_ref ref) {
  return mp_ledger_check(self->ledger, ref, offsetof(struct mp_stack_entry, tally));
}

// Returns the innermost frame of a stack entry, or 0 if it has none.
static uint64_t innermost_frame(const struct recorded_scan *self, mp_ref ref) {
  const struct mp_stack_entry *entry = entry_at(self, ref);
  uint64_t frames[UINT8_MAX + 1];
  *frames = 0;
  if (entry)
    mp_stack_entry_frames(self->ledger, ref, MP_LOAD(entry->depth), frames);
  return *frames;
}

// What is known about the stack entry with one label.
struct labelled_entry {
  mp_ref ref;
  unsigned flags; // For its blocks' nodes.
};

// Returns the label for a record's key, and 0 for a block from before a fork. What an allocator
// takes for itself is no leak of the program's.
static uint32_t label_of_key(struct recorded_scan *self, uint64_t key, unsigned *flags) {
  *flags = 0;
  if (key <= self->facts.first_key)
    return 0;
  const mp_ref ref = (mp_ref)(key - self->facts.first_key);
  const struct mp_stack_entry *entry = entry_at(self, ref);
  const uint32_t label = entry ? MP_LOAD(entry->number) : 0;
  if (!label || label > self->ledger_size / offsetof(struct mp_stack_entry, tally)) {
    self->scan.outcome = MEMPROF_MARKING_UNKNOWN_LAYOUT;
    return 0;
  }
  if (label >= self->entries.count &&
      !spill_add(&self->entries, label + 1 - self->entries.count, sizeof(struct labelled_entry)))
    return 0;
  struct labelled_entry *known = (struct labelled_entry *)self->entries.items + label;
  if (!known->ref) {
    const bool is_allocators = self->facts.allocator.size &&
                               mp_range_holds(self->facts.allocator, innermost_frame(self, ref));
    *known = (struct labelled_entry){ref, is_allocators ? NODE_OF_ALLOCATOR : 0};
  }
  *flags = known->flags;
  return label;
}

// Adds the block that is being freed, once. If the store has it too, the graph ignores that one.
static void add_freed_block(struct recorded_scan *self) {
  unsigned flags;
  const uint32_t label = label_of_key(self, self->freed.key, &flags);
  graph_add_block(&self->scan.graph, (struct mp_range){self->freed.address, self->freed.size},
                  label, flags | NODE_BEING_FREED);
  self->freed.address = 0;
}

// Adds a block to the graph. Neighbours often have the same key.
static void add_block(void *context, uintptr_t address, const struct mp_live_block *block) {
  struct recorded_scan *self = context;
  if (self->freed.address && self->freed.address <= address)
    add_freed_block(self);
  if (block->key != self->last_key)
    self->last_label = label_of_key(self, self->last_key = block->key, &self->last_flags);
  graph_add_block(&self->scan.graph, (struct mp_range){address, block->size}, self->last_label,
                  self->last_flags | (block->cpu & MP_LEAK_IGNORED ? NODE_EXCUSED : 0));
}

// The usable size according to glibc's chunk header. A block whose free the runtime has missed may
// have anything there, so an implausible size is ignored.
static size_t usable_size_in_glibc(void *context, struct mp_range block) {
  enum { FLAGS = 7, IS_MAPPED = 2 };
  struct recorded_scan *self = context;
  const size_t header = memory_word(&self->scan.memory, block.start - WORD),
               usable = (header & ~(size_t)FLAGS) - (header & IS_MAPPED ? 2 * WORD : WORD);
  return usable - block.size <= block.size / 4 + MP_PAGE_SIZE ? usable : block.size;
}

// The usable size according to the size classes that the runtime has learned. For larger blocks,
// the common allocators have at least four classes for each doubling.
static size_t usable_size_by_class(void *context, struct mp_range block) {
  const struct recorded_scan *self = context;
  const size_t step = (block.size + MP_SCAN_CLASS_STEP - 1) / MP_SCAN_CLASS_STEP;
  return step < MP_SCAN_CLASS_COUNT
             ? self->class_sizes[step]
             : mp_round_up(block.size, (size_t)1 << (mp_log2(block.size) - 2));
}

// Chooses how edges are read for the process's allocator.
static struct edge_rules rules_of(struct recorded_scan *self) {
  const struct mp_scan_facts *facts = &self->facts;
  struct edge_rules rules = {NULL, self,
                             facts->allocator.size ? (struct mp_range){0, 0} : facts->libc};
  if (facts->uses_slack && facts->has_chunk_headers)
    rules.usable_size = usable_size_in_glibc;
  else if (facts->uses_slack && facts->class_sizes &&
           memory_read(&self->scan.memory, facts->class_sizes, self->class_sizes,
                       sizeof self->class_sizes))
    rules.usable_size = usable_size_by_class;
  return rules;
}

// Adds the root regions that the program has registered. A cycle ends at the limit on reads.
static void add_registered_roots(struct recorded_scan *self) {
  struct mp_root_region region;
  for (uintptr_t at = (uintptr_t)self->facts.newest_root_region;
       at && memory_read(&self->scan.memory, at, &region, sizeof region);
       at = (uintptr_t)region.older)
    if (region.count > 0)
      SPILL_APPEND(&self->scan.graph.roots, struct heap_root, region.range,
                   .kind = MEMPROF_HOLDER_EXCUSED);
}

// Whether the numbers in the thread layout could be true.
static bool is_plausible(const struct mp_thread_layout *layout) {
  return layout->first_thread && layout->above &&
         !((layout->above | layout->below | layout->descriptor_size) >> 32) &&
         layout->mark_offset <= 0 && layout->mark_offset > -(ptrdiff_t)MP_LARGEST_PAGE_SIZE;
}

// Adds a block to the graph, unless it is from before a fork.
static void add_own_block(void *context, uintptr_t address, const struct mp_live_block *block) {
  if (block->key > ((const struct recorded_scan *)context)->facts.first_key)
    add_block(context, address, block);
}

// Reads the blocks, the roots and their pointers.
static void read_graph(struct recorded_scan *self, bool skips_inherited) {
  struct heap_scan *scan = &self->scan;
  const struct mp_ledger_header *header = self->ledger->header;
  if (!heap_scan_open(scan, self->image, self->folders, self->wants_retention))
    return;
  scan->space.bounds_files = self->bounds_files;
  self->entries.space = &scan->space;
  scan->outcome = mp_scan_obstacle(header) ?: MEMPROF_MARKING_DONE;
  if (scan->outcome == MEMPROF_MARKING_DONE &&
      (!is_plausible(&self->facts.layout) ||
       !store_for_each_block(&scan->memory, &scan->space, &self->facts.store, skips_inherited,
                             skips_inherited ? add_own_block : add_block, self)))
    scan->outcome = MEMPROF_MARKING_UNKNOWN_LAYOUT;
  if (self->freed.address)
    add_freed_block(self);
  self->counted_bytes = 0;
  self->counted_blocks = scan->graph.counted;
  for (size_t index = 0; self->is_inspection && index < scan->graph.nodes.count; index++)
    if (graph_node_at(&scan->graph, index).label)
      self->counted_bytes += node_range(graph_node_at(&scan->graph, index)).size;
  add_registered_roots(self);

  struct spill_array extents = {.space = &scan->space};
  const size_t capacity =
      mp_min(MP_LOAD(header->resident.extent_count), self->ledger_size / sizeof(struct mp_range));
  struct mp_listed_extent *room = spill_add(&extents, capacity + 1, sizeof *room);
  struct root_facts facts = {&self->threads, &self->registers, self->facts.layout,
                             .allocator = self->facts.allocator, .unused = self->unused};
  if (room)
    facts.extents = mp_extents_copy(self->ledger, room, capacity);
  if (!skips_inherited)
    facts.extents.blocks.end = facts.extents.blocks.next; // The graph has them all.
  const struct edge_rules rules = rules_of(self);
  heap_scan_read(scan, &facts, &rules);
  spill_drop(&extents);
}

// A forked child has usually lost nothing, and reaches its own blocks through no inherited one.
// This proves that without reading the parent's heap. Returns false if the whole graph is needed.
// Another allocator's memory is known only by the blocks in it, and would otherwise count as roots.
static bool reaches_own_blocks(struct recorded_scan *self) {
  struct heap_scan *scan = &self->scan;
  if (!MP_LOAD(self->ledger->header->is_child) || self->wants_retention ||
      self->facts.allocator.size)
    return false;
  read_graph(self, true);
  const bool has_proof = scan->outcome == MEMPROF_MARKING_DONE &&
                         (!scan->graph.counted || losses_find(&scan->graph, &scan->rows)) &&
                         !scan->rows.count && !scan->space.has_failed;
  scan->graph.counted = 0; // No block is left to analyse.
  if (!has_proof) {
    spill_drop(&self->entries);
    heap_scan_close(scan);
    self->last_key = 0;
  }
  return has_proof;
}

void recorded_read(struct recorded_scan *self) {
  if (!reaches_own_blocks(self))
    read_graph(self, false);
}

size_t recorded_frames(const void *context, uint32_t label, uint64_t frames[UINT8_MAX + 1]) {
  const struct recorded_scan *self = context;
  const mp_ref ref = ((const struct labelled_entry *)self->entries.items)[label].ref;
  const size_t depth = MP_LOAD(entry_at(self, ref)->depth);
  mp_stack_entry_frames(self->ledger, ref, depth, frames);
  return depth;
}

// Mixes an entry's scopes into a hash, so that stacks of different scopes are never joined.
static uint64_t hash_scopes(const struct recorded_scan *self, const struct mp_stack_entry *entry,
                            uint64_t hash) {
  const mp_ref ref = MP_LOAD(entry->scoped);
  const struct mp_scoped_entry *scoped = mp_ledger_check(self->ledger, ref, sizeof *scoped);
  const size_t cells = mp_scoped_cell_count(self->ledger, ref);
  for (size_t index = 0; index < cells; index++)
    hash = mp_hash_word(hash, MP_LOAD(scoped->cells[index].node));
  return hash;
}

// Implements `hash_label` of retention_input.
static uint64_t hash_of_stack(void *context, uint32_t label, size_t depth) {
  const struct recorded_scan *self = context;
  const mp_ref ref = ((const struct labelled_entry *)self->entries.items)[label].ref;
  const struct mp_stack_entry *entry = entry_at(self, ref);
  uint64_t frames[UINT8_MAX + 1], hash = MP_LOAD(entry->thread_name);
  const size_t whole_depth = recorded_frames(self, label, frames);
  for (size_t index = 0; index < mp_min(depth, whole_depth); index++)
    hash = mp_hash_word(hash, frames[index]);
  return hash_scopes(self, entry, hash) | 1;
}

// Returns the frame for the code at this address, with the tag of the module that was loaded there
// last. Returns 0 if the ledger does not list it.
static uint64_t frame_of_code(const struct recorded_scan *self, uintptr_t code, size_t *steps) {
  const struct mp_listed_segment *segment;
  for (mp_ref ref = MP_ACQUIRE(self->ledger->header->newest_segment);
       (segment = mp_ledger_check(self->ledger, ref, sizeof *segment)) && mp_take_step(steps);
       ref = MP_LOAD(segment->older))
    if (segment->raw.start % TAG_UNIT == code)
      return segment->raw.start;
  return 0;
}

// Names the modules and mappers in the rows by frames. The globals of a module come together.
static void name_by_frames(struct recorded_scan *self) {
  struct mp_scan_row *rows = self->scan.rows.items;
  uint64_t code = 0, frame = 0;
  size_t steps = 64 * MP_MIB; // Enough for 8,000 modules that each have a global.
  for (size_t index = 0; index < self->scan.rows.count; index++) {
    struct memprof_holder *row = &rows[index].retainer;
    if (row->kind == MEMPROF_HOLDER_GLOBAL) {
      frame = row->subject == code ? frame : frame_of_code(self, code = row->subject, &steps);
      row->subject = frame;
      if (!frame)
        *row = (struct memprof_holder){.kind = MEMPROF_HOLDER_OTHER};
    } else if (row->kind == MEMPROF_HOLDER_MAPPING) {
      const struct mp_mapper *mapper =
          mp_ledger_check(self->ledger, (mp_ref)row->subject, sizeof *mapper);
      row->subject = mapper ? innermost_frame(self, MP_LOAD(mapper->entry)) : 0;
    }
  }
}

void recorded_analyse(struct recorded_scan *self) {
  heap_scan_analyse(&self->scan, hash_of_stack, self);
  name_by_frames(self);
  spill_drop(&self->entries);
}

void recorded_fail(struct recorded_scan *self, enum memprof_marking outcome) {
  self->scan.outcome = outcome;
  self->scan.retention = self->wants_retention ? outcome : MEMPROF_MARKING_OFF;
}

void recorded_close(struct recorded_scan *self) {
  spill_drop(&self->entries);
  heap_scan_close(&self->scan);
  spill_drop(&self->ledger_view);
  spill_drop(&self->ledger_copy);
  mp_list_drop(&self->threads);
  mp_list_drop(&self->registers);
}
