#include "heap/roots.h"

#include "base/bytes.h"
#include "base/heapsort.h"
#include "loader/unjoined_threads.h"
#include "resident/region_kinds.h"

enum { WORD = sizeof(uintptr_t) };

#define NO_NODE SIZE_MAX
#define SIGNAL_STACK_SIZE MP_MIB // As in runtime/signal_stack.c.

// An entry of the list of threads that is sorted by thread pointer.
struct thread_place {
  uintptr_t pointer;
  const struct mp_stopped_thread *thread;
};

struct finding {
  struct heap_graph *graph;
  struct heap_memory *memory;
  const struct root_facts *facts;
  struct mp_thread_layout layout; // That of the facts, with the gaps filled in.
  uintptr_t known_thread;         // The pointer of any thread, to compare others with.
  bool knows_unjoined;
  struct mp_extent_lists extents;
  struct spill_array by_pointer; // Of thread_place.
};

static struct mp_range between(uintptr_t start, uintptr_t end) {
  return (struct mp_range){start, mp_excess(end, start)};
}

// Adds a root, unless it is too short for a pointer.
static void append(struct finding *finding, struct mp_range range, struct heap_root root) {
  if (range.size >= WORD)
    SPILL_APPEND(&finding->graph->roots, struct heap_root, range, root.copy, root.kind,
                 root.subject);
}

// Adds the parts of a root that lie outside the allocator's module.
static void add_root(struct finding *finding, struct mp_range range, enum memprof_holder_kind kind,
                     uint32_t subject) {
  const struct mp_range hole = finding->facts->allocator;
  const struct heap_root root = {.kind = kind, .subject = subject};
  append(finding, between(range.start, mp_min(mp_range_end(range), hole.start)), root);
  append(finding, between(mp_max(range.start, mp_range_end(hole)), mp_range_end(range)), root);
}

// Adds the parts of a root that lie outside all blocks. glibc maps a large block by itself, and the
// kernel joins that with its neighbours.
static void add_around_blocks(struct finding *finding, struct mp_range range,
                              enum memprof_holder_kind kind, uint32_t subject) {
  const struct heap_graph *graph = finding->graph;
  const uintptr_t end = mp_range_end(range);
  uintptr_t start = range.start;
  for (size_t index = graph_first_after(graph, start);
       index < graph->nodes.count && graph_node_at(graph, index).start < end; index++) {
    const struct mp_range block = node_range(graph_node_at(graph, index));
    add_root(finding, between(start, block.start), kind, subject);
    start = mp_range_end(block);
  }
  add_root(finding, between(start, end), kind, subject);
}

// A chunk of glibc's begins with two words. The second is its size, with flags in the low bits.
enum { CHUNK_HEADER = 2 * WORD, CHUNK_FLAGS = 7, CHUNK_IS_MAPPED = 2 };
// The searches below stop after this many chunks or pages, and leave the rest as roots.
enum { MOST_CHUNKS = 4096, MOST_PAGES = 256 };

// Follows the chunks from `chunk`. Returns `end` if they lead exactly there. Otherwise returns the
// first page boundary between two of them, where their mapping may end, or else `chunk`.
static uintptr_t follow_chunks(struct finding *finding, uintptr_t chunk, uintptr_t end) {
  uintptr_t boundary = 0, at = chunk;
  for (size_t count = 0; at < end && count < MOST_CHUNKS; count++) {
    boundary = boundary ?: at % MP_SMALLEST_PAGE_SIZE ? 0 : at;
    const size_t word = memory_word(finding->memory, at + WORD), size = word & ~(size_t)CHUNK_FLAGS;
    if (!size || size % CHUNK_HEADER || size > end - at || word & CHUNK_IS_MAPPED)
      break;
    at += size;
  }
  return at == end ? end : boundary ?: chunk;
}

// Returns the end of the block's chunk, or 0 unless it has the header of a chunk in a heap.
static uintptr_t end_of_chunk(struct finding *finding, struct mp_range block) {
  const size_t word = memory_word(finding->memory, block.start - WORD),
               size = word & ~(size_t)CHUNK_FLAGS;
  return word & CHUNK_IS_MAPPED || size % CHUNK_HEADER ||
                 size - WORD - block.size >= (size_t)4 * CHUNK_HEADER
             ? 0
             : block.start - CHUNK_HEADER + size;
}

// Returns the start of the mapping whose chunks lead to `chunk`, if it is at least `start`, or else
// `chunk`. The first word of such a mapping is 0.
static uintptr_t first_chunk_before(struct finding *finding, uintptr_t start, uintptr_t chunk) {
  uintptr_t page = mp_round_down(chunk, MP_SMALLEST_PAGE_SIZE);
  for (size_t count = 0; page >= start && page < chunk && count < MOST_PAGES;
       count++, page -= MP_SMALLEST_PAGE_SIZE)
    if (!memory_word(finding->memory, page) && follow_chunks(finding, page, chunk) == chunk)
      return page;
  return chunk;
}

// Adds memory of unknown origin, without its blocks and the free chunks between them. glibc maps
// the main thread's heap when it cannot use brk(), and with glibc.malloc.hugetlb=2.
static void add_around_chunks(struct finding *finding, struct mp_range range) {
  const struct heap_graph *graph = finding->graph;
  const uintptr_t end = mp_range_end(range);
  uintptr_t start = range.start;
  bool is_at_chunk = false;
  for (size_t index = graph_first_after(graph, start);
       index < graph->nodes.count && graph_node_at(graph, index).start < end; index++) {
    const struct mp_range block = node_range(graph_node_at(graph, index));
    const uintptr_t chunk = block.start - CHUNK_HEADER, next = end_of_chunk(finding, block);
    if (is_at_chunk)
      start = follow_chunks(finding, start, chunk);
    add_root(finding,
             between(start, next ? first_chunk_before(finding, start, chunk) : block.start),
             MEMPROF_HOLDER_OTHER, 0);
    start = next ?: mp_range_end(block);
    is_at_chunk = next;
  }
  add_root(finding, between(is_at_chunk ? follow_chunks(finding, start, end) : start, end),
           MEMPROF_HOLDER_OTHER, 0);
}

// Whether the range has this return address.
static bool has_return_address(struct heap_memory *memory, struct mp_range range,
                               uintptr_t wanted) {
  struct mp_range rest = between(mp_round_up(range.start, WORD), mp_range_end(range));
  while (wanted && rest.size) {
    const struct memory_view view = memory_take_view(memory, &rest, 0);
    for (size_t offset = 0; offset + WORD <= view.range.size; offset += WORD) {
      uintptr_t word;
      __builtin_memcpy(&word, view.bytes + offset, WORD);
      if (mp_unsigned(word) == wanted)
        return true;
    }
  }
  return false;
}

// Adds the used part of a thread's stack. A fiber's stack may be an array on the thread's, whose
// own calls then wait below it.
static void add_stack(struct finding *finding, const struct mp_stopped_thread *thread,
                      struct mp_range stack) {
  const uintptr_t end = mp_range_end(stack);
  const struct mp_range used = between(thread->stack_in_use, end), unused = finding->facts->unused;
  if (mp_range_holds(stack, used.start) &&
      !has_return_address(finding->memory, used, finding->layout.fiber_exit))
    stack = used;
  if (mp_range_holds(stack, mp_range_end(unused))) {
    add_around_blocks(finding, between(stack.start, unused.start), MEMPROF_HOLDER_THREAD,
                      (uint32_t)thread->id);
    stack = between(mp_range_end(unused), end);
  }
  add_around_blocks(finding, stack, MEMPROF_HOLDER_THREAD, (uint32_t)thread->id);
}

// Whether the thread's descriptor has its id. A thread of io_uring or of a raw clone() merely
// shares its maker's thread pointer.
static bool owns_descriptor(const struct finding *finding, const struct mp_stopped_thread *thread) {
  int32_t fields[MP_USUAL_DESCRIPTOR_SIZE / 2 / sizeof(int32_t)]; // The id is in the first half.
  const uintptr_t descriptor =
      thread->pointer - (MP_DESCRIPTOR_IS_ABOVE ? 0 : finding->layout.below);
  const bool is_read = memory_read(finding->memory, descriptor, fields, sizeof fields);
  for (size_t index = 0; is_read && index < MP_COUNT(fields); index++)
    if (fields[index] == thread->id)
      return true;
  return false;
}

// Where threads share a thread pointer, makes the last of their entries name its owner.
static void prefer_owners(struct finding *finding) {
  struct thread_place *places = finding->by_pointer.items;
  for (size_t index = 1; index < finding->by_pointer.count; index++)
    if (places[index].pointer == places[index - 1].pointer &&
        owns_descriptor(finding, places[index - 1].thread))
      places[index].thread = places[index - 1].thread;
}

// Returns the living thread with this thread pointer, or NULL.
static const struct mp_stopped_thread *thread_at(const struct finding *finding, uintptr_t pointer) {
  const struct thread_place *place = finding->by_pointer.items;
  for (size_t count = finding->by_pointer.count, half; count > 1; count -= half) {
    half = count / 2;
    place += place[half].pointer <= pointer ? half : 0;
  }
  return place && place->pointer == pointer ? place->thread : NULL;
}

// Returns the lowest thread pointer in the range, of a living or ended thread, or 0 if there is
// none.
static uintptr_t first_thread_pointer(const struct finding *finding, struct mp_range rest) {
  const uintptr_t offset = (uintptr_t)finding->layout.mark_offset;
  const struct mp_word_source words = memory_words(finding->memory);
  while (rest.size) {
    const struct mp_range pages = memory_take_used(finding->memory, &rest);
    for (uintptr_t at = mp_round_up(pages.start - offset, MP_THREAD_POINTER_ALIGNMENT);
         mp_range_holds(pages, at + offset); at += MP_THREAD_POINTER_ALIGNMENT)
      if (at != finding->layout.first_thread &&
          mp_is_thread_pointer(words, at, finding->known_thread, finding->layout.mark_offset))
        return at;
  }
  return 0;
}

// Adds the descriptor of an ended thread, which has the result for whoever joins the thread.
static void add_unjoined_thread(void *context, uintptr_t descriptor) {
  struct finding *finding = context;
  add_root(finding, (struct mp_range){descriptor, finding->layout.descriptor_size},
           MEMPROF_HOLDER_OTHER, 0);
}

// Returns the index of the block that starts at `address`, or NO_NODE.
static size_t node_at(const struct heap_graph *graph, uintptr_t address) {
  const size_t index = graph_first_after(graph, address);
  return index < graph->nodes.count && graph_node_at(graph, index).start == address ? index
                                                                                    : NO_NODE;
}

// Sets or clears NODE_ABANDONED in the blocks that have a thread's variables of modules from
// dlopen(). The thread's DTV is a block of two-word entries: its length, a generation, and then for
// each module the variables' address and their block.
static void mark_module_variables(struct finding *finding, uintptr_t pointer, bool is_abandoned) {
  enum { ENTRY = 2 * WORD, MOST_MODULES = 1 << 16 };
  const uintptr_t table =
      mp_untagged(memory_word(finding->memory, pointer + MP_THREAD_TABLE_OFFSET));
  const size_t whole = node_at(finding->graph, table - ENTRY);
  const size_t length = whole != NO_NODE ? memory_word(finding->memory, table - ENTRY) : 0;
  if (!length || length > MOST_MODULES ||
      node_range(graph_node_at(finding->graph, whole)).size != (length + 2) * ENTRY)
    return;
  for (size_t module = 1; module <= length; module++) {
    const size_t index = node_at(
        finding->graph, mp_untagged(memory_word(finding->memory, table + module * ENTRY + WORD)));
    if (index == NO_NODE)
      continue;
    const struct graph_node node = graph_node_at(finding->graph, index);
    graph_change_node(finding->graph, index, node.label,
                      (node.flags & ~(unsigned)NODE_ABANDONED) |
                          (is_abandoned ? NODE_ABANDONED : 0));
  }
}

// glibc keeps an ended thread's stack for another thread, with its table of modules.
static void add_ended_thread(struct finding *finding, uintptr_t pointer) {
  add_root(finding, (struct mp_range){pointer + MP_THREAD_TABLE_OFFSET, WORD}, MEMPROF_HOLDER_OTHER,
           0);
  mark_module_variables(finding, pointer, true);
  if (!finding->knows_unjoined)
    add_unjoined_thread(finding, pointer - (MP_DESCRIPTOR_IS_ABOVE ? 0 : finding->layout.below));
}

// Adds the stack and the variables of a thread that was left waiting, if one has its stack pointer
// in `stack`. Returns false if none has. The list of threads lacks its thread pointer.
static bool add_waiting_thread(struct finding *finding, struct mp_range stack, uintptr_t pointer) {
  const struct thread_place *places = finding->by_pointer.items;
  for (size_t index = 0; index < finding->by_pointer.count && !places[index].pointer; index++) {
    const struct mp_stopped_thread *thread = places[index].thread;
    if (!thread || !mp_range_holds(stack, thread->sp))
      continue;
    add_stack(finding, thread, stack);
    add_root(finding, between(pointer - finding->layout.below, pointer + finding->layout.above),
             MEMPROF_HOLDER_THREAD_LOCAL, (uint32_t)thread->id);
    return true;
  }
  return false;
}

// Adds a range of thread stacks. Each ends in its thread's descriptor and variables.
static void add_thread_stacks(struct finding *finding, struct mp_range rest) {
  const uintptr_t end = mp_range_end(rest);
  for (uintptr_t pointer; (pointer = first_thread_pointer(finding, rest));
       rest = between(mp_max(pointer + finding->layout.above, rest.start + WORD), end)) {
    const struct mp_stopped_thread *thread = thread_at(finding, pointer);
    if (thread)
      add_stack(finding, thread, between(rest.start, pointer - finding->layout.below));
    else if (!add_waiting_thread(finding, between(rest.start, pointer - finding->layout.below),
                                 pointer))
      add_ended_thread(finding, pointer);
  }
  add_around_blocks(finding, rest, MEMPROF_HOLDER_OTHER, 0);
}

// Adds the main thread's stack. Without that thread, the arguments and the environment are still
// there.
static void add_first_stack(struct finding *finding, struct mp_range stack) {
  const struct mp_stopped_thread *thread = thread_at(finding, finding->layout.first_thread);
  if (thread)
    add_stack(finding, thread, stack);
  else if (!add_waiting_thread(finding, stack, finding->layout.first_thread))
    add_around_blocks(finding, stack, MEMPROF_HOLDER_OTHER, 0);
}

// Adds a piece of a region, according to its memprof_resident_part.
static void add_piece(struct finding *finding, const struct mp_region *region,
                      struct mp_piece piece, uint32_t part) {
  if (part == MEMPROF_IN_STACKS && mp_text_equal(region->name, "[stack]"))
    add_first_stack(finding, piece.range);
  else if (part == MEMPROF_IN_STACKS)
    add_thread_stacks(finding, piece.range);
  else if (part == MEMPROF_IN_OTHER && !piece.mapping && !finding->facts->allocator.size)
    add_around_chunks(finding, piece.range);
  else if (part != MEMPROF_IN_ALLOCATOR && part != MEMPROF_IN_PROFILER)
    add_around_blocks(finding, piece.range,
                      part == MEMPROF_IN_STATIC     ? MEMPROF_HOLDER_GLOBAL
                      : part == MEMPROF_IN_MAPPINGS ? MEMPROF_HOLDER_MAPPING
                                                    : MEMPROF_HOLDER_OTHER,
                      piece.mapping ? piece.mapping->mapper : 0);
}

// Adds the roots in a region. A file that has not been written to holds no pointer. Beside another
// allocator, glibc's heap has only blocks that we do not see.
static void add_region(struct finding *finding, const struct mp_region *region, uint32_t usual) {
  if (!(region->resident | region->swapped) ||
      (!region->anonymous && !region->swapped && mp_region_is_file(region) &&
       (region->is_private || !region->is_writable)))
    return;
  const struct mp_word_source words = memory_words(finding->memory);
  if (region->is_in_arena && !mp_region_has_arena_header(region, words.read, words.context))
    usual = MEMPROF_IN_OTHER;
  if (usual == MEMPROF_IN_ALLOCATOR && finding->facts->allocator.size)
    usual = MEMPROF_IN_OTHER;
  MP_FOR_EACH_PIECE(piece, &finding->extents, region->range) {
    add_piece(finding, region, piece, piece.mapping ? piece.mapping->part : usual);
  }
}

// A thread may have been stopped in the program's signal handler, on a signal stack of the
// runtime's. The profiler's memory is otherwise no root, and that includes its smaller side stacks.
static void add_borrowed_stack(struct finding *finding, const struct mp_stopped_thread *thread) {
  const struct mp_extent_cursor own = finding->facts->extents.own;
  const struct mp_listed_extent *mapping = own.next;
  for (size_t count = (size_t)(own.end - own.next), half; count > 1; count -= half) {
    half = count / 2;
    mapping += mapping[half].start <= thread->stack_in_use ? half : 0;
  }
  if (mapping != own.end && mapping->start <= thread->stack_in_use &&
      mapping->end - mapping->start == SIGNAL_STACK_SIZE)
    add_root(finding, between(thread->stack_in_use, mapping->end), MEMPROF_HOLDER_THREAD,
             (uint32_t)thread->id);
}

// Adds what a thread has besides its stack.
static void add_thread(struct finding *finding, const struct mp_stopped_thread *thread) {
  const struct mp_thread_layout *layout = &finding->layout;
  const struct mp_list *registers = finding->facts->registers;
  const uint32_t id = (uint32_t)thread->id;
  // A thread of io_uring runs only in the kernel. Its registers are an old copy of its maker's.
  if (thread_at(finding, thread->pointer) != thread &&
      thread->stack_in_use + MP_RED_ZONE <= MP_RED_ZONE &&
      owns_descriptor(finding, thread_at(finding, thread->pointer) ?: thread))
    return;
  // An old descriptor may point to a DTV that has since become this thread's.
  mark_module_variables(finding, thread->pointer, false);
  add_root(finding, between(thread->pointer - layout->below, thread->pointer + layout->above),
           MEMPROF_HOLDER_THREAD_LOCAL, id);
  add_root(finding, thread->transit, MEMPROF_HOLDER_THREAD, id);
  add_root(finding, thread->other_stack, MEMPROF_HOLDER_THREAD, id);
  add_borrowed_stack(finding, thread);
  if (thread->first_register < registers->count)
    append(finding,
           (struct mp_range){
               0, WORD * mp_min(thread->register_count, registers->count - thread->first_register)},
           (struct heap_root){.copy = (const uintptr_t *)registers->items + thread->first_register,
                              .kind = MEMPROF_HOLDER_THREAD,
                              .subject = id});
}

// Without the runtime, the size of the thread-local variables is unknown. They are then part of the
// stack or of the memory around the descriptor, and so are roots all the same.
static void guess_layout(struct finding *finding) {
  struct mp_thread_layout *layout = &finding->layout;
  const struct mp_stopped_thread *threads = finding->facts->threads->items;
  for (size_t index = 0; index < finding->facts->threads->count; index++) {
    const struct image_region_details *stack =
        memory_region_at(finding->memory, threads[index].stack_in_use);
    if (stack && mp_text_equal(stack->region.name, "[stack]"))
      layout->first_thread = threads[index].pointer;
  }
  finding->known_thread = layout->first_thread ?: threads->pointer;
  layout->mark_offset = mp_thread_mark_offset(memory_words(finding->memory), finding->known_thread);
  layout->descriptor_size = MP_USUAL_DESCRIPTOR_SIZE;
  layout->above = MP_DESCRIPTOR_IS_ABOVE ? layout->descriptor_size : (size_t)2 * WORD;
  layout->below = MP_DESCRIPTOR_IS_ABOVE ? 0 : layout->descriptor_size;
}

static void add_kernel_pointer(void *copies, uintptr_t pointer) {
  SPILL_APPEND(copies, uintptr_t, pointer);
}

// A thread's descriptor is in use, so the kernel's lists of regions and pages must have it.
static bool are_pages_confirmed(const struct finding *finding) {
  struct mp_range descriptor = {finding->known_thread, WORD};
  return !descriptor.start || memory_take_used(finding->memory, &descriptor).size;
}

enum memprof_marking roots_find(struct heap_graph *graph, struct heap_memory *memory,
                                const struct root_facts *facts, struct spill_array *copies) {
  const struct mp_stopped_thread *threads = facts->threads->items;
  const struct image_region_details *regions = memory->regions.items;
  struct finding finding = {graph,
                            memory,
                            facts,
                            facts->layout,
                            facts->layout.first_thread,
                            .extents = facts->extents,
                            .by_pointer.space = graph->space};
  if (!facts->threads->count)
    return MEMPROF_MARKING_UNSTOPPED;
  if (!facts->layout.first_thread)
    guess_layout(&finding);
  if (!are_pages_confirmed(&finding))
    return MEMPROF_MARKING_UNKNOWN_LAYOUT;
  for (size_t index = 0; index < facts->threads->count; index++)
    SPILL_APPEND(&finding.by_pointer, struct thread_place, threads[index].pointer, &threads[index]);
  mp_sort_by_address(finding.by_pointer.items, finding.by_pointer.count,
                     sizeof(struct thread_place));
  prefer_owners(&finding);
  finding.knows_unjoined = mp_for_each_unjoined_thread(memory_words(memory), &facts->layout.list,
                                                       add_unjoined_thread, &finding);
  for (size_t index = 0; index < memory->regions.count; index++)
    add_region(&finding, &regions[index].region, regions[index].part);
  for (size_t index = 0; index < facts->threads->count; index++)
    add_thread(&finding, &threads[index]);
  if (memory->image->for_each_kernel_pointer)
    memory->image->for_each_kernel_pointer(memory->image, add_kernel_pointer, copies);
  append(&finding, (struct mp_range){0, copies->count * WORD},
         (struct heap_root){.copy = copies->items, .kind = MEMPROF_HOLDER_OTHER});
  spill_drop(&finding.by_pointer);
  return MEMPROF_MARKING_DONE;
}
