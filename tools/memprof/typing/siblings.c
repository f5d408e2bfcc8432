#include "typing/siblings.h"

#include "typing/fit.h"
#include "typing/follow.h"
#include "typing/headers.h"
#include "typing/stack_types.h"

// What the typed blocks of one stack have in common.
struct consensus {
  const struct block_type *type; // NULL if they differ.
  uint32_t role;                 // Of one of them: an array, if any is.
  uint64_t size;                 // Of that block.
  bool has_untyped;
};

// Returns the stack's consensus, or NULL for a block without a stack.
static struct consensus *consensus_of(const struct typed_heap *heap, GHashTable *by_label,
                                      uint32_t block) {
  const uint32_t label = graph_node_at(heap->graph, block).label;
  if (!label || !is_recorded(heap, block))
    return NULL;
  struct consensus *found = g_hash_table_lookup(by_label, GUINT_TO_POINTER(label));
  if (found)
    return found;
  const uint32_t role = role_by_stack(heap, block);
  *(found = g_new(struct consensus, 1)) =
      (struct consensus){role_at(heap, role)->block, role, range_of(heap, block).size, false};
  g_hash_table_insert(by_label, GUINT_TO_POINTER(label), found);
  return found;
}

// Counts a block for its stack.
static void add_sibling(const struct typed_heap *heap, struct consensus *stack, uint32_t block) {
  const uint32_t number = state_of(heap, block)->role;
  const struct block_type *type = role_at(heap, number)->block;
  stack->has_untyped |= !type;
  if (!type)
    return;
  const struct block_type *agreed = stack->role ? block_types_agree(stack->type, type) : type;
  if (!stack->role || (agreed && (agreed->form != stack->type->form ||
                                  role_at(heap, stack->role)->kind == ROLE_NAME)))
    stack->role = number, stack->size = range_of(heap, block).size;
  stack->type = agreed;
}

// What the block is, if it is like its siblings. The elements in use of a container's storage are
// not known without the container.
static struct answer fit_sibling(struct typed_heap *heap, const struct consensus *stack,
                                 uint32_t block) {
  const struct role *like = role_at(heap, stack->role);
  const struct mp_range range = range_of(heap, block);
  const uint64_t room = mp_excess(range.size, like->kind == ROLE_ARRAY ? like->offset : 0);
  struct answer answer = {
      {like->type, like->container, like->block, NULL, like->offset, .kind = like->kind},
      .extent = 0};
  bool fits;
  if (like->kind == ROLE_NAME) {
    fits = true;
  } else if (like->kind == ROLE_BUCKETS) {
    fits = !(room % sizeof(uint64_t));
  } else if (like->kind == ROLE_ARRAY || like->kind == ROLE_STORAGE || like->kind == ROLE_CHUNK) {
    fits = !(room % like->type->size) &&
           (like->kind != ROLE_ARRAY || like->offset || !is_no_array(heap, like->map, block));
    answer.extent =
        like->kind == ROLE_ARRAY ? (uint32_t)MIN(room / like->type->size, UINT32_MAX) : 0;
  } else if (like->kind == ROLE_CLASS || like->type->is_polymorphic ||
             like->block->form == MEMPROF_FORM_SHARED) {
    fits = false; // Its vtable pointer would have told.
  } else {
    fits = (range.size == stack->size ||
            (like->type->has_flexible_array && !like->offset && range.size >= like->type->size)) &&
           is_plausible(heap, like->map, range.start + like->offset);
    answer.extent = 1;
  }
  answer.role.kind = fits ? like->kind : ROLE_NONE;
  return answer;
}

size_t type_by_siblings(struct typed_heap *heap) {
  g_autoptr(GHashTable) by_label = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  bool has_work = false;
  for (uint32_t block = 0; block < heap->states.count; block++) {
    struct consensus *stack = consensus_of(heap, by_label, block);
    if (stack)
      add_sibling(heap, stack, block);
    has_work |= stack && stack->type && stack->has_untyped;
  }
  size_t count = 0;
  for (uint32_t block = 0; has_work && block < heap->states.count; block++) {
    struct block_state *state = state_of(heap, block);
    const struct role *known = role_at(heap, state->role);
    const struct consensus *stack =
        known->block || state->is_disputed ? NULL : consensus_of(heap, by_label, block);
    if (!stack || !stack->type)
      continue;
    const struct answer answer = fit_sibling(heap, stack, block);
    if (!answer.role.kind ||
        (known->type && !(answer.role.type && type_begins_with(answer.role.type, known->type))))
      continue;
    *state = (struct block_state){.role = role_number(heap, answer.role), .extent = answer.extent};
    if (state->role)
      walk_block(&(struct walk){.heap = heap}, block);
    count++;
  }
  return count;
}

void type_tally_add(struct type_tally *tally, const struct block_type *type) {
  tally->blocks++;
  if (type)
    tally->type = tally->typed_blocks++ ? block_types_agree(tally->type, type) : type;
}

// A few blocks may have failed the checks because their constructor or destructor is running.
const struct block_type *type_tally_result(const struct type_tally *tally) {
  enum { UNTYPED_DIVISOR = 100 };
  return tally->blocks - tally->typed_blocks <= tally->blocks / UNTYPED_DIVISOR ? tally->type
                                                                                : NULL;
}
