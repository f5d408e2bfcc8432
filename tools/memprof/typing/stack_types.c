#include "typing/stack_types.h"

#include "format/raw_writer.h"

// Returns the block_sizes of each recorded stack, by its label.
static GHashTable *find_sizes(const struct typed_heap *heap) {
  GHashTable *by_label = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  for (uint32_t block = 0; block < heap->states.count; block++) {
    void *label = GUINT_TO_POINTER(graph_node_at(heap->graph, block).label);
    const uint64_t size = range_of(heap, block).size;
    if (!label || !is_recorded(heap, block))
      continue;
    struct block_sizes *sizes = g_hash_table_lookup(by_label, label);
    if (!sizes)
      g_hash_table_insert(by_label, label, sizes = g_new0(struct block_sizes, 1));
    *sizes = (struct block_sizes){sizes->total ? MIN(sizes->min, size) : size,
                                  MAX(sizes->max, size), sizes->total + size};
  }
  return by_label;
}

// frame_typer_examine() with a cache. A module whose DWARF is not read passes a block on only from
// an allocation function, and the runtime leaves those out of stacks.
static struct frame_type examine(const struct typed_module *module, uint64_t address) {
  if (!module || !module->info)
    return (struct frame_type){.is_examined = true};
  struct frame_type *known = g_hash_table_lookup(module->frame_types, (void *)address);
  if (!known) {
    *(known = g_new(struct frame_type, 1)) =
        frame_typer_examine(module->frame_typer, address - module->bias);
    g_hash_table_insert(module->frame_types, (void *)address, known);
  }
  return *known;
}

// The role of the blocks of a stack. Only its container knows how much of an allocator's array is
// in use, so that is not followed. Adds the label to `filled_stacks` if it belongs there.
static struct role role_of_stack(struct typed_heap *heap, uint32_t label,
                                 struct block_sizes sizes) {
  const struct typer *typer = heap->input.typer;
  uint64_t frames[UINT8_MAX + 1];
  const size_t depth = MIN(heap->input.frames_of(heap->input.context, label, frames), TYPING_DEPTH);
  struct frame_type answers[TYPING_DEPTH];
  const struct typed_module *module = NULL;
  size_t count = 0;
  for (; count < depth && (!count || passes_block_on(answers[count - 1])); count++) {
    module = typer_module_at(typer, mp_frame_address(frames[count]));
    answers[count] = examine(module, mp_frame_address(frames[count]));
    if (answers[count].flags & MEMPROF_FRAME_FILLED)
      g_hash_table_add(heap->filled_stacks, GUINT_TO_POINTER(label));
  }
  const struct block_type *block = count ? type_of_frames(answers, count, sizes) : NULL;
  // A variable such as `char *` or `void **` often receives what is later used as a struct.
  if (!block || (block->element && block->element->size && !block->element->field_count &&
                 !(answers[count - 1].flags & MEMPROF_FRAME_ALLOCATOR)))
    return (struct role){.kind = ROLE_NONE};
  const struct type *type =
      block->element && block->element->field_count
          ? type_db_find(typer->db, module ? module->types : NULL, block->element->name)
          : NULL;
  const bool is_array = block->form == MEMPROF_FORM_ARRAY;
  if (!type || !type->size || type_layout(type) != block->element ||
      (block->form > MEMPROF_FORM_ARRAY && !block->offset))
    return (struct role){.block = block, .kind = ROLE_NAME};
  return (struct role){type, .block = block, .offset = (uint32_t)block->offset,
                       .kind = !is_array                                            ? ROLE_OBJECT
                               : answers[count - 1].flags & MEMPROF_FRAME_ALLOCATOR ? ROLE_STORAGE
                                                                                    : ROLE_ARRAY};
}

void find_stack_types(struct typed_heap *heap) {
  if (!heap->input.frames_of || !typer_has_dwarf(heap->input.typer))
    return;
  g_autoptr(GHashTable) by_label = find_sizes(heap);
  heap->stack_roles = g_hash_table_new(NULL, NULL);
  heap->filled_stacks = g_hash_table_new(NULL, NULL);
  GHashTableIter place;
  g_hash_table_iter_init(&place, by_label);
  for (void *label, *sizes; g_hash_table_iter_next(&place, &label, &sizes);) {
    const uint32_t role = role_number(
        heap, role_of_stack(heap, GPOINTER_TO_UINT(label), *(const struct block_sizes *)sizes));
    if (role)
      g_hash_table_insert(heap->stack_roles, label, GUINT_TO_POINTER(role));
  }
}

bool stack_allows(const struct typed_heap *heap, uint32_t block, const struct role *role) {
  const struct role *expected = role_at(heap, role_by_stack(heap, block));
  if (!expected->block || block_types_agree(expected->block, role->block))
    return true;
  return expected->type && role->type && role->block &&
         type_begins_with(role->type, expected->type);
}
