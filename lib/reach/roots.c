#include "reach/roots.h"

#include "base/bytes.h"
#include "base/word_map.h"
#include "ledger/reading.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "loader/unjoined_threads.h"
#include "os/mapping.h"
#include "resident/extent_list.h"
#include "resident/region_kinds.h"
#include "unwind/rule_cache.h"

#include <errno.h>
#include <fcntl.h>

enum { WORD = sizeof(uintptr_t), LARGEST_HEAP_HEADER = 256 };

// Linked with a releasing exchange, and never taken out.
static struct registered {
  struct mp_range range;
  int64_t count;
  struct registered *older;
} *newest_registered;
static struct mp_word_map registered_by_range;

static uintptr_t first_thread;

struct finding {
  struct mp_roots *roots;
  struct mp_graph *graph;
  size_t descriptor_size;
  size_t below, above; // A thread's descriptor and variables, around its pointer.
  bool knows_unjoined;
  struct mp_extent_lists extents;
  struct mp_region region, previous;
  bool has_asked, is_forbidden; // About the region's protection key.
  struct mp_arena arena;
  struct mp_word_map by_pointer; // Of the threads.
  struct mp_regions regions;
  struct mp_listed_extent room[];
};

void mp_roots_start(void) { first_thread = (uintptr_t)mp_thread_pointer(); }

static struct mp_range between(uintptr_t start, uintptr_t end) {
  return (struct mp_range){start, mp_excess(end, start)};
}

static void add_readable(struct finding *finding, struct mp_root root) {
  for (struct mp_range rest = root.range; rest.size;)
    if ((root.range = mp_graph_take_readable(finding->graph, &rest)).size)
      MP_LIST_APPEND(&finding->roots->list, struct mp_root, root.range, root.kind, root.subject);
}

// glibc maps a large block by itself, and the kernel joins that with its neighbours.
static void add_around_blocks(struct finding *finding, struct mp_root root) {
  const struct mp_graph *graph = finding->graph;
  const uintptr_t end = mp_range_end(root.range);
  uintptr_t start = root.range.start;
  for (const struct mp_node *node = mp_graph_first_after(graph, start);
       node < mp_graph_nodes(graph) + graph->nodes.count && node->start < end; node++) {
    add_readable(finding, (struct mp_root){between(start, node->start), root.kind, root.subject});
    start = mp_range_end(mp_node_range(node));
  }
  add_readable(finding, (struct mp_root){between(start, end), root.kind, root.subject});
}

static bool has_word(const struct mp_graph *graph, struct mp_range rest, uintptr_t wanted) {
  while (rest.size) {
    const struct mp_range pages = mp_graph_take_readable(graph, &rest);
    for (uintptr_t at = mp_round_up(pages.start, WORD); at + WORD <= mp_range_end(pages);
         at += WORD)
      if (mp_unsigned(*(const uintptr_t *)at) == wanted)
        return true;
  }
  return false;
}

// A fiber's stack may be an array on the thread's, whose own calls then wait below it.
static void add_stack(struct finding *finding, const struct mp_stopped_thread *thread,
                      struct mp_range stack) {
  const uintptr_t end = mp_range_end(stack);
  const struct mp_range used = between(thread->stack_in_use, end), unused = finding->roots->unused;
  struct mp_root root = {stack, MEMPROF_HOLDER_THREAD, (uint32_t)thread->id};
  if (mp_range_holds(stack, used.start) && !has_word(finding->graph, used, mp_fiber_exit))
    root.range = used;
  if (mp_range_holds(root.range, mp_range_end(unused))) {
    add_around_blocks(finding, (struct mp_root){between(root.range.start, unused.start), root.kind,
                                                root.subject});
    root.range = between(mp_range_end(unused), end);
  }
  add_around_blocks(finding, root);
}

// 0 if there is none.
static uintptr_t first_thread_pointer(const struct mp_graph *graph, struct mp_range rest) {
  const uintptr_t offset = (uintptr_t)mp_thread_mark_offset();
  while (rest.size) {
    const struct mp_range pages = mp_graph_take_readable(graph, &rest);
    for (uintptr_t at = mp_round_up(pages.start - offset, MP_THREAD_POINTER_ALIGNMENT);
         at + offset < mp_range_end(pages); at += MP_THREAD_POINTER_ALIGNMENT)
      if (mp_is_thread_pointer(at) && at != first_thread)
        return at;
  }
  return 0;
}

// Its result is there for whoever joins it.
static void add_unjoined_thread(void *context, uintptr_t descriptor) {
  struct finding *finding = context;
  add_readable(finding,
               (struct mp_root){{descriptor, finding->descriptor_size}, MEMPROF_HOLDER_OTHER, 0});
}

// glibc keeps its stack for another, with its table of modules.
static void add_ended_thread(struct finding *finding, uintptr_t pointer) {
  add_readable(finding,
               (struct mp_root){{pointer + MP_THREAD_TABLE_OFFSET, WORD}, MEMPROF_HOLDER_OTHER, 0});
  if (!finding->knows_unjoined)
    add_unjoined_thread(finding, pointer - (MP_DESCRIPTOR_IS_ABOVE ? 0 : finding->below));
}

// Each stack ends in its thread's descriptor and variables.
static void add_thread_stacks(struct finding *finding, struct mp_range rest) {
  const uintptr_t end = mp_range_end(rest);
  for (uintptr_t pointer; (pointer = first_thread_pointer(finding->graph, rest));
       rest = between(pointer + finding->above, end)) {
    const uint64_t *thread = mp_word_map_find(&finding->by_pointer, pointer);
    if (thread)
      add_stack(finding, (const struct mp_stopped_thread *)*thread,
                between(rest.start, pointer - finding->below));
    else
      add_ended_thread(finding, pointer);
  }
  add_around_blocks(finding, (struct mp_root){rest, MEMPROF_HOLDER_OTHER, 0});
}

// Without its thread, the arguments and the environment are still there.
static void add_first_stack(struct finding *finding, struct mp_range stack) {
  const uint64_t *thread = mp_word_map_find(&finding->by_pointer, first_thread);
  if (thread)
    add_stack(finding, (const struct mp_stopped_thread *)*thread, stack);
  else
    add_around_blocks(finding, (struct mp_root){stack, MEMPROF_HOLDER_OTHER, 0});
}

// What merely lies after a module's data is no global. It may be the main thread's storage.
static void add_piece(struct finding *finding, struct mp_piece piece, uint32_t part) {
  if (part == MEMPROF_IN_STATIC && !piece.mapping &&
      !mp_loaded_object_at((const void *)piece.range.start).map)
    part = MEMPROF_IN_OTHER;
  if (part == MEMPROF_IN_STACKS && mp_text_equal(finding->region.name, "[stack]"))
    add_first_stack(finding, piece.range);
  else if (part == MEMPROF_IN_STACKS)
    add_thread_stacks(finding, piece.range);
  else if (part != MEMPROF_IN_ALLOCATOR && part != MEMPROF_IN_PROFILER)
    add_around_blocks(finding,
                      (struct mp_root){piece.range,
                                       part == MEMPROF_IN_STATIC     ? MEMPROF_HOLDER_GLOBAL
                                       : part == MEMPROF_IN_MAPPINGS ? MEMPROF_HOLDER_MAPPING
                                                                     : MEMPROF_HOLDER_OTHER,
                                       piece.mapping ? piece.mapping->mapper : 0});
}

// A protection key can forbid what the region allows.
static void add_pages(void *context, struct mp_range pages) {
  struct finding *finding = context;
  finding->is_forbidden |= !finding->has_asked && !mp_is_readable(pages.start);
  finding->has_asked = true;
  if (!finding->is_forbidden)
    mp_graph_add_page_range(finding->graph, pages);
}

static bool holds_a_block(const struct mp_graph *graph, struct mp_range range) {
  const struct mp_node *node = mp_graph_first_after(graph, range.start);
  return node < mp_graph_nodes(graph) + graph->nodes.count && node->start < mp_range_end(range);
}

// The shape of a region only suggests an arena, and leaving out a root invents leaks. Each heap of
// an arena begins with a pointer to the arena, which lies right after that header in its first
// heap.
static bool has_arena_header(const struct mp_region *region) {
  const uintptr_t heap = mp_round_down(region->range.start, MP_ARENA_ALIGNMENT);
  if (!mp_is_readable(heap))
    return false;
  const uintptr_t arena = mp_untagged(*(const uintptr_t *)heap),
                  first_heap = mp_round_down(arena, MP_ARENA_ALIGNMENT);
  return arena > first_heap && arena - first_heap <= LARGEST_HEAP_HEADER &&
         mp_is_readable(first_heap) && mp_untagged(*(const uintptr_t *)first_heap) == arena;
}

// A file that has not been written to holds no pointer. Beside another allocator, glibc's heap has
// only blocks that we do not see.
static void add_region(struct finding *finding, uint32_t usual) {
  const struct mp_region *region = &finding->region;
  bool is_wanted = holds_a_block(finding->graph, region->range);
  if (!region->anonymous && !region->swapped && mp_region_is_file(region) &&
      (region->is_private || !region->is_writable))
    return;
  if (region->is_in_arena && region->is_readable && !has_arena_header(region))
    usual = region->is_undumped ? MEMPROF_IN_PROFILER : MEMPROF_IN_OTHER;
  struct mp_extent_lists ahead = finding->extents;
  MP_FOR_EACH_PIECE(piece, &ahead, region->range) {
    is_wanted |= (piece.mapping ? piece.mapping->part : usual) != MEMPROF_IN_PROFILER;
  }
  finding->has_asked = finding->is_forbidden = false;
  if (is_wanted)
    mp_regions_for_each_used(&finding->regions, region, add_pages, finding);
  MP_FOR_EACH_PIECE(piece, &finding->extents, region->range) {
    add_piece(finding, piece,
              piece.mapping ? piece.mapping->part
              : usual == MEMPROF_IN_ALLOCATOR && finding->roots->allocator.size ? MEMPROF_IN_OTHER
                                                                                : usual);
  }
}

static void add_threads(struct finding *finding) {
  const struct mp_threads *threads = finding->roots->threads;
  MP_FOR_EACH_STOPPED(thread, threads) {
    const uint32_t id = (uint32_t)thread->id;
    add_readable(finding, (struct mp_root){
                              {thread->pointer - finding->below, finding->below + finding->above},
                              MEMPROF_HOLDER_THREAD_LOCAL,
                              id});
    add_readable(finding, (struct mp_root){thread->transit, MEMPROF_HOLDER_THREAD, id});
    MP_LIST_APPEND(&finding->roots->list, struct mp_root,
                   {(uintptr_t)threads->registers.items + thread->first_register * WORD,
                    thread->register_count * WORD},
                   MEMPROF_HOLDER_THREAD, id);
  }
  mp_for_each_unjoined_thread(add_unjoined_thread, finding);
}

static bool learn_about_threads(struct finding *finding) {
  const uint32_t *descriptor_size = mp_libc_symbol("_thread_db_sizeof_pthread");
  void (*measure_storage)(size_t *, size_t *) = mp_first_symbol("_dl_get_tls_static_info");
  size_t size = 0, alignment; // It has the descriptor only if that is above.
  uint64_t unjoined;
  if (measure_storage)
    measure_storage(&size, &alignment);
  finding->descriptor_size = descriptor_size ? *descriptor_size : MP_USUAL_DESCRIPTOR_SIZE;
  finding->above = MP_DESCRIPTOR_IS_ABOVE ? finding->descriptor_size : size;
  finding->below =
      MP_DESCRIPTOR_IS_ABOVE ? mp_excess(size, finding->above) : finding->descriptor_size;
  finding->knows_unjoined = mp_count_unjoined_threads(&unjoined);
  MP_FOR_EACH_STOPPED(thread, finding->roots->threads) {
    if (!mp_word_map_add(&finding->by_pointer, thread->pointer, (uintptr_t)thread, &finding->arena))
      return false;
  }
  return true;
}

// libc's thread-local variables must lie where we take a thread's to be.
static bool is_thread_layout_confirmed(const struct finding *finding) {
  const uintptr_t pointer = (uintptr_t)mp_thread_pointer();
  return finding->above &&
         mp_range_holds(between(pointer - finding->below, pointer + finding->above),
                        (uintptr_t)&errno);
}

// The caller's descriptor is in use, so the kernel's lists of regions and pages must have it.
static bool are_pages_confirmed(const struct finding *finding) {
  struct mp_range descriptor = {(uintptr_t)mp_thread_pointer(), WORD};
  return mp_graph_take_readable(finding->graph, &descriptor).size;
}

static enum memprof_marking find_all(struct finding *finding) {
  if (!learn_about_threads(finding))
    return MEMPROF_MARKING_NO_MEMORY;
  if (!is_thread_layout_confirmed(finding))
    return MEMPROF_MARKING_UNKNOWN_LAYOUT;
  mp_regions_open(&finding->regions, AT_FDCWD, "/proc/thread-self/");
  for (; mp_regions_next(&finding->regions, &finding->region); finding->previous = finding->region)
    add_region(finding, mp_region_part(&finding->regions, &finding->region, &finding->previous));
  if (!mp_regions_close(&finding->regions) || !mp_is_readable((uintptr_t)finding))
    return MEMPROF_MARKING_NO_ACCESS;
  if (!finding->graph->page_ranges.has_failed && !are_pages_confirmed(finding))
    return MEMPROF_MARKING_UNKNOWN_LAYOUT;
  add_threads(finding);
  for (const struct registered *region = MP_ACQUIRE(newest_registered); region;
       region = region->older)
    if (MP_LOAD(region->count) > 0)
      add_readable(finding, (struct mp_root){region->range, MEMPROF_HOLDER_EXCUSED, 0});
  return finding->roots->list.has_failed || !mp_graph_finish(finding->graph)
             ? MEMPROF_MARKING_NO_MEMORY
             : MEMPROF_MARKING_DONE;
}

enum memprof_marking mp_roots_find(struct mp_roots *roots, struct mp_graph *graph) {
  const struct mp_ledger_view *view = &graph->ledger->view;
  const size_t capacity = MP_LOAD(view->header->resident.extent_count);
  const size_t size = sizeof(struct finding) + capacity * sizeof(struct mp_listed_extent);
  struct finding *finding = mp_map(size, "memprof roots", 0);
  if (!finding)
    return MEMPROF_MARKING_NO_MEMORY;
  finding->roots = roots;
  finding->graph = graph;
  finding->extents = mp_extents_copy(view, finding->room, capacity);
  finding->extents.blocks.end = finding->extents.blocks.next; // The graph has them all.
  const enum memprof_marking outcome = find_all(finding);
  mp_arena_drop(&finding->arena);
  mp_unmap(finding, size);
  return outcome;
}

struct scanning {
  const struct mp_roots *roots;
  const struct mp_graph *graph;
  const struct mp_root *root;
  mp_root_visitor *visit;
  void *context;
};

// glibc points to the header of a free chunk, which begins in the last word of the block before.
static bool is_header_of_next(uintptr_t address, struct mp_range block) {
  return address > block.start && address == block.start +
                                                 mp_round_up(block.size + WORD, (size_t)2 * WORD) -
                                                 (size_t)2 * WORD;
}

static void visit_unless_stale(void *context, const uintptr_t *source, struct mp_node *target) {
  const struct scanning *scanning = context;
  const struct mp_roots *roots = scanning->roots;
  if (!mp_range_holds(roots->allocator, (uintptr_t)source) &&
      !(!roots->allocator.size && mp_range_holds(roots->libc, (uintptr_t)source) &&
        is_header_of_next(*source, mp_node_range(target))))
    scanning->visit(scanning->context, scanning->root, source, target);
}

// What an allocator takes for itself is no leak of the program's.
static void visit_allocators_own(const struct scanning *scanning) {
  const struct mp_graph *graph = scanning->graph;
  const mp_ref *entries = graph->entries.items;
  for (uint32_t stack = 1; stack < graph->entries.count; stack++) {
    const uint64_t frame =
        entries[stack] ? mp_stack_entry_innermost_frame(&graph->ledger->view, entries[stack]) : 0;
    if (!mp_range_holds(scanning->roots->allocator, frame))
      continue;
    for (size_t index = 0; index < graph->nodes.count; index++)
      if (mp_graph_nodes(graph)[index].stack == stack)
        scanning->visit(scanning->context, &(struct mp_root){.kind = MEMPROF_HOLDER_OTHER}, NULL,
                        &mp_graph_nodes(graph)[index]);
  }
}

void mp_roots_scan(const struct mp_roots *roots, const struct mp_graph *graph,
                   mp_root_visitor *visit, void *context) {
  static const enum memprof_holder_kind order[] = {
      MEMPROF_HOLDER_GLOBAL, MEMPROF_HOLDER_THREAD_LOCAL, MEMPROF_HOLDER_MAPPING,
      MEMPROF_HOLDER_THREAD, MEMPROF_HOLDER_OTHER,        MEMPROF_HOLDER_EXCUSED};
  struct scanning scanning = {roots, graph, NULL, visit, context};
  for (size_t turn = 0; turn < MP_COUNT(order); turn++)
    for (size_t index = 0; index < roots->list.count; index++)
      if ((scanning.root = (const struct mp_root *)roots->list.items + index)->kind == order[turn])
        mp_graph_scan(graph, scanning.root->range, visit_unless_stale, &scanning);
  if (roots->allocator.size)
    visit_allocators_own(&scanning);
  for (size_t index = 0; graph->ignored_count && index < graph->nodes.count; index++)
    if (mp_graph_nodes(graph)[index].flags & MP_NODE_IGNORED)
      visit(context, &(struct mp_root){.kind = MEMPROF_HOLDER_EXCUSED}, NULL,
            &mp_graph_nodes(graph)[index]);
}

void mp_roots_register(struct mp_arena *arena, struct mp_range range, int change) {
  const uint64_t key = mp_hash_word(mp_hash_word(0, range.start), range.size);
  const uint64_t *place = mp_word_map_find(&registered_by_range, key);
  struct registered *made = place ? NULL : mp_arena_take(arena, sizeof *made, WORD);
  if (made) {
    *made = (struct registered){range, 0, MP_LOAD(newest_registered)};
    while (!MP_COMPARE_EXCHANGE(newest_registered, made->older, made)) {
    }
    place = mp_word_map_add(&registered_by_range, key, (uintptr_t)made, arena);
  }
  if (place)
    MP_FETCH_ADD(((struct registered *)*place)->count, change);
}
