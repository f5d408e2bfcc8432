#include "typing/typed_heap.h"

#include "typing/claims.h"
#include "typing/follow.h"
#include "typing/headers.h"
#include "typing/siblings.h"
#include "typing/stack_types.h"

// A pass reads each word of the heap a few times at most. The least limit is for small heaps.
enum { STEPS_FOR_WORD = 32, LEAST_STEPS = 1 << 26 };
// A further pass is made if the last had to retract more than this part of the blocks.
enum { MOST_PASSES = 3, RETRACTED_DIVISOR = 128 };
// Each round of siblings can lead to one more level of `void *`.
enum { SIBLING_ROUNDS = 4 };
// glibc hands out a larger chunk whole if the rest would be too small for another.
enum { SIZE_TOLERANCE = 16 };

static void reset_steps(struct typed_heap *heap) {
  const struct mp_list *regions = &heap->reader.memory->regions;
  heap->steps_left = LEAST_STEPS;
  for (size_t index = 0; index < regions->count; index++) {
    const struct mp_region *region =
        &((const struct image_region_details *)regions->items)[index].region;
    const uint64_t words = (region->resident + region->swapped) / sizeof(uint64_t);
    heap->steps_left += (int64_t)MIN(words, UINT32_MAX) * STEPS_FOR_WORD;
  }
}

// Claims each block that has no type and begins with a vtable pointer.
static void claim_by_vtables(struct typed_heap *heap) {
  const uint32_t role = role_number(heap, (struct role){.kind = ROLE_VTABLE});
  for (uint32_t block = 0; block < heap->states.count; block++) {
    const struct mp_range range = range_of(heap, block);
    if (!state_of(heap, block)->role && range.size >= sizeof(uint64_t) &&
        vtables_find(heap->vtables, read_word(&heap->reader, range.start)))
      add_claim(heap, (struct claim){block, NO_BLOCK, role, 0});
  }
}

// If many blocks that pointers to a struct lead to are no multiple of its size, then it has
// trailing data, and the others are multiples by chance. Returns whether that is new for any type.
static bool find_false_arrays(struct typed_heap *heap) {
  bool is_new = false;
  GHashTableIter place;
  g_hash_table_iter_init(&place, heap->maps.by_type);
  for (void *value; g_hash_table_iter_next(&place, NULL, &value);) {
    struct pointer_map *map = value;
    if (map->arrays && map->misfits > map->arrays)
      is_new = map->has_trailing_data = true;
    map->arrays = map->misfits = 0;
  }
  return is_new;
}

// Types the heap from the variables and the vtable pointers. Returns whether another pass would do
// better, now that the disputed blocks and the false arrays are known.
static bool run_pass(struct typed_heap *heap) {
  reset_steps(heap);
  heap->edges.count = 0;
  FOR_EACH_IN(heap->variables, variable, variable) {
    walk_variable(&(struct walk){.heap = heap}, variable);
  }
  settle_claims(heap);
  claim_by_vtables(heap);
  settle_claims(heap);
  const bool has_false_arrays = find_false_arrays(heap);
  return retract_tainted(heap) > heap->states.count / RETRACTED_DIVISOR || has_false_arrays;
}

// Forgets all that a pass has found, but for the disputes.
static void forget_pass(struct typed_heap *heap) {
  for (size_t block = 0; block < heap->states.count; block++) {
    struct block_state *state = state_of(heap, block);
    *state = (struct block_state){.is_disputed = state->is_disputed, .is_banned = state->is_banned};
  }
}

// The blocks of one class and one size.
struct size_count {
  const struct block_type *class;
  uint64_t size, blocks;
};

static guint hash_size_count(const void *key) {
  const struct size_count *count = key;
  return (guint)(mp_hash_word((uintptr_t)count->class, count->size) >> 32);
}

static gboolean are_size_counts_equal(const void *first, const void *second) {
  const struct size_count *left = first, *right = second;
  return left->class == right->class && left->size == right->size;
}

// Returns for each class without DWARF its most common size, as a size_count that `counts` owns. Of
// equally common sizes it is the smallest.
static GHashTable *find_usual_sizes(const struct typed_heap *heap, GHashTable *counts) {
  GHashTable *usual = g_hash_table_new(NULL, NULL);
  for (size_t block = 0; block < heap->states.count; block++) {
    const struct role *role = role_at(heap, state_of(heap, block)->role);
    if (role->kind != ROLE_CLASS)
      continue;
    const struct size_count key = {role->block, range_of(heap, block).size, 0};
    struct size_count *count = g_hash_table_lookup(counts, &key);
    if (!count)
      g_hash_table_add(counts, count = g_memdup2(&key, sizeof key));
    const struct size_count *best = g_hash_table_lookup(usual, key.class);
    count->blocks++;
    if (!best || count->blocks > best->blocks ||
        (count->blocks == best->blocks && count->size < best->size))
      g_hash_table_insert(usual, (void *)key.class, count);
  }
  return usual;
}

// Without its DWARF the size of a class may be unknown. A block that begins with its vtable pointer
// may be an array, a struct around it, or unwritten memory. So only the usual size counts.
static void drop_unusual_sizes(struct typed_heap *heap) {
  g_autoptr(GHashTable) counts =
      g_hash_table_new_full(hash_size_count, are_size_counts_equal, g_free, NULL);
  g_autoptr(GHashTable) usual = find_usual_sizes(heap, counts);
  for (size_t block = 0;
       g_hash_table_size(counts) > g_hash_table_size(usual) && block < heap->states.count;
       block++) {
    const struct role *role = role_at(heap, state_of(heap, block)->role);
    if (role->kind != ROLE_CLASS)
      continue;
    const uint64_t size = range_of(heap, block).size,
                   best =
                       ((const struct size_count *)g_hash_table_lookup(usual, role->block))->size;
    if (MAX(size, best) - MIN(size, best) > (is_recorded(heap, block) ? 0 : SIZE_TOLERANCE))
      state_of(heap, block)->role = 0;
  }
}

// Takes the type from the arrays that the last pass has shown to be false.
static void drop_false_arrays(struct typed_heap *heap) {
  for (size_t block = 0; block < heap->states.count; block++) {
    struct block_state *state = state_of(heap, block);
    const struct role *role = role_at(heap, state->role);
    if (role->kind == ROLE_ARRAY && !role->offset && role->map->has_trailing_data)
      *state = (struct block_state){.is_tainted = true};
  }
  retract_tainted(heap);
}

static void find_types(struct typed_heap *heap) {
  for (int pass = 1; run_pass(heap) && heap->steps_left > 0; pass++) {
    if (pass == MOST_PASSES) {
      drop_false_arrays(heap);
      break;
    }
    forget_pass(heap);
  }
  drop_unusual_sizes(heap);
  drop_doubted(heap);
  const bool has_stacks =
      !heap->input.recorded_flag || heap->graph->all_flags & heap->input.recorded_flag;
  int round = 0;
  for (; has_stacks && round < SIBLING_ROUNDS && type_by_siblings(heap); round++)
    settle_claims(heap);
  if (round)
    retract_tainted(heap);
}

struct typed_heap *typed_heap_new(const struct typing_input *input) {
  struct typed_heap *heap = g_new0(struct typed_heap, 1);
  struct heap_scan *scan = input->scan;
  heap->input = *input;
  heap->graph = &scan->graph;
  heap->space = spill_space_after(&scan->space);
  heap->states.space = heap->claims[0].space = heap->claims[1].space = heap->edges.space =
      heap->owners.space = &heap->space;
  object_reader_open(&heap->reader, &scan->memory);
  pointer_maps_open(&heap->maps, input->typer->db);
  role_number(heap, (struct role){.kind = ROLE_NONE});
  if (!scan->graph.span.size || scan->memory.outcome != MEMPROF_MARKING_DONE ||
      !spill_add(&heap->states, scan->graph.nodes.count, sizeof(struct block_state)))
    return heap;
  heap->vtables = vtables_new(input->typer, scan->memory.image);
  heap->variables = variables_find(input->typer, &heap->reader, input->threads, input->registers);
  find_stack_types(heap);
  find_types(heap);
  // An unfinished search has not seen all that contradicts its answers.
  if (heap->steps_left <= 0 || heap->space.has_failed) {
    spill_drop(&heap->states);
    spill_drop(&heap->edges);
  }
  reset_steps(heap);
  spill_release(&heap->edges);
  return heap;
}

const struct spill_space *typed_heap_space(const struct typed_heap *heap) { return &heap->space; }

void typed_heap_free(struct typed_heap *heap) {
  object_reader_close(&heap->reader);
  pointer_maps_close(&heap->maps);
  g_clear_pointer(&heap->vtables, vtables_free);
  g_clear_pointer(&heap->variables, g_array_unref);
  g_hash_table_unref(heap->role_numbers);
  g_clear_pointer(&heap->stack_roles, g_hash_table_unref);
  g_clear_pointer(&heap->filled_stacks, g_hash_table_unref);
  g_ptr_array_unref(heap->roles);
  spill_drop(&heap->states);
  spill_drop(&heap->edges);
  spill_drop(&heap->owners);
  g_free(heap);
}

struct typed_block typed_heap_block(const struct typed_heap *heap, size_t block) {
  const struct role *role =
      role_at(heap, block < heap->states.count ? state_of(heap, block)->role : 0);
  return !role->block || role->kind == ROLE_CLASS ? (struct typed_block){role->block, NULL, 0, 0}
                                                  : objects_of(role, state_of(heap, block)->extent);
}

bool typed_heap_refutes_stack(struct typed_heap *heap, size_t block) {
  const struct role *role =
      role_at(heap, block < heap->states.count ? role_by_stack(heap, (uint32_t)block) : 0);
  return role->kind == ROLE_ARRAY && !role->offset && !state_of(heap, block)->is_certain &&
         is_no_array(heap, role->map, (uint32_t)block);
}

// The containers in a block that is being freed have been destroyed, or copied to another block.
void typed_heap_visit_containers(struct typed_heap *heap,
                                 void (*visit)(void *context, const struct found_container *found),
                                 void *context) {
  struct walk walk = {heap, visit, .context = context};
  if (!heap->states.count)
    return;
  FOR_EACH_IN(heap->variables, variable, variable) { walk_variable(&walk, variable); }
  for (uint32_t block = 0; block < heap->states.count; block++)
    if (state_of(heap, block)->role &&
        !(graph_node_at(heap->graph, block).flags & NODE_BEING_FREED))
      walk_block(&walk, block);
  reset_steps(heap);
}
