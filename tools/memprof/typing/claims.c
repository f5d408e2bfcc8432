#include "typing/claims.h"

#include "typing/fit.h"
#include "typing/follow.h"
#include "typing/stack_types.h"

#include <string.h>

enum { AHEAD = 8, DIGIT_BITS = 12, DIGITS = 1 << DIGIT_BITS };
enum { SMALLEST_SORTED = 1024 }; // Fewer claims find their pages in the cache in any order.

// An LSD radix sort by target. It swaps the two arrays in each pass.
static void sort_claims(struct spill_array *wave, struct spill_array *spare, size_t block_count) {
  const size_t count = wave->count;
  if (count < SMALLEST_SORTED || !spill_reserve(spare, count * sizeof(struct claim)))
    return;
  for (unsigned shift = 0; block_count >> shift; shift += DIGIT_BITS) {
    const struct claim *from = wave->items;
    size_t places[DIGITS] = {0};
    for (size_t index = 0; index < count; index++)
      places[from[index].target >> shift & (DIGITS - 1)]++;
    for (size_t digit = 0, sum = 0; digit < DIGITS; digit++) {
      sum += places[digit];
      places[digit] = sum - places[digit];
    }
    for (size_t index = 0; index < count; index++)
      ((struct claim *)spare->items)[places[from[index].target >> shift & (DIGITS - 1)]++] =
          from[index];
    const struct spill_array sorted = *spare;
    *spare = *wave;
    *wave = sorted;
    wave->count = count;
  }
}

// Whether a block with this role has an object of that type at `offset`.
static bool role_has_at(const struct role *role, uint64_t offset, const struct type *type) {
  if (!role->type || !type || offset < role->offset)
    return false;
  const bool is_array =
      role->kind == ROLE_ARRAY || role->kind == ROLE_STORAGE || role->kind == ROLE_CHUNK;
  offset -= role->offset;
  return type_has_at(role->type, is_array ? offset % role->type->size : offset, type);
}

// Notes a claim that agrees with its block's role.
static void add_edge(struct typed_heap *heap, struct claim claim, bool is_first) {
  struct block_state *state = state_of(heap, claim.target);
  const struct role *role = role_at(heap, claim.role);
  if (!role->field)
    return;
  state->is_mixed |= role->field != role_at(heap, state->role)->field;
  SPILL_APPEND(&heap->edges, struct typed_edge, claim.target, claim.source, claim.role, is_first);
}

// Takes the block's role away for the rest of the typing, except from a more certain claim.
static void dispute(struct block_state *state, bool is_certain) {
  *state = (struct block_state){.is_tainted = state->is_tainted || state->has_claims,
                                .is_disputed = true,
                                .is_banned = is_certain};
}

// Gives the block a role, and follows its pointers.
static void assign(struct typed_heap *heap, struct claim claim, uint32_t role, uint32_t extent) {
  struct block_state *state = state_of(heap, claim.target);
  const enum role_kind kind = role_at(heap, claim.role)->kind;
  const bool is_claimed = state->role;
  state->role = role;
  state->extent = extent;
  state->is_certain = kind >= ROLE_OWNER;
  state->is_exclusive = state->is_certain && kind != ROLE_COUNTS;
  state->is_mixed |= is_claimed;
  add_edge(heap, claim, true);
  if (role)
    walk_block(&(struct walk){.heap = heap}, claim.target);
}

// Whether the two roles give a block the same type. A class and its vtable may agree only in name.
static bool are_same_answer(const struct role *first, const struct role *second) {
  return first->block && first->block == second->block && first->offset == second->offset;
}

// Whether the new role only says more than the old one, so that what followed from that still
// holds. Of an array that a plain pointer led to, later elements may have been followed wrongly.
static bool refines(const struct role *role, uint32_t extent, const struct role *old,
                    const struct block_state *state) {
  if (!old->type)
    return role->block == old->block || block_types_agree(role->block, old->block);
  return role_has_at(role, old->offset, old->type) &&
         (state->extent <= 1 || !state->has_claims ||
          (role->type == old->type && extent >= state->extent));
}

// Combines an answer with what the block is already.
static void combine(struct typed_heap *heap, struct claim claim, uint32_t number, uint32_t extent) {
  struct block_state *state = state_of(heap, claim.target);
  const struct role *role = role_at(heap, number), *old = role_at(heap, state->role);
  const bool is_certain = role_at(heap, claim.role)->kind >= ROLE_OWNER;
  if (!state->role) {
    assign(heap, claim, number, extent);
    return;
  }
  if (is_certain && !state->is_certain) {
    state->is_disputed = state->is_tainted |=
        state->has_claims && !refines(role, extent, old, state);
    assign(heap, claim, number, extent);
  } else if (are_same_answer(role, old) || (old->block && role->kind >= ROLE_OBJECT &&
                                            role_has_at(old, role->offset, role->type))) {
    add_edge(heap, claim, false);
  } else if (!state->is_certain && refines(role, extent, old, state) &&
             (role->type != old->type || !old->block)) {
    assign(heap, claim, number, extent);
  } else if (role->block || old->block) {
    dispute(state, is_certain);
  }
}

// The last node of a list points to the container, which may begin a block of a node's size.
static bool is_sentinel(const struct typed_heap *heap, const struct role *node,
                        const struct block_state *state) {
  return node->container->kind == CONTAINER_LIST && state->role &&
         role_has_at(role_at(heap, state->role), 0, node->container->type);
}

// The last claim that was fitted to a block. Many pointers in one wave may lead to one block.
struct last_fit {
  struct claim claim;
  uint32_t role, extent;
  bool is_contradicted;
};

// Checks a claim whose role leaves the type to be found.
static void settle_pointer(struct typed_heap *heap, struct claim claim, struct last_fit *last) {
  struct block_state *state = state_of(heap, claim.target);
  const struct role *role = role_at(heap, claim.role), *old = role_at(heap, state->role);
  const bool is_certain = role->kind >= ROLE_OWNER;
  if (role->kind == ROLE_VTABLE && state->role)
    return;
  if (role->kind == ROLE_POINTER && role_has_at(old, claim.detail, role->type)) {
    add_edge(heap, claim, false);
    return;
  }
  if (!is_certain && state->is_certain)
    return;
  if (claim.target != last->claim.target || claim.role != last->claim.role ||
      claim.detail != last->claim.detail) {
    struct answer answer = fit_claim(heap, role, claim.target, claim.detail);
    if (!is_certain && answer.role.kind && !stack_allows(heap, claim.target, &answer.role))
      answer = (struct answer){.role.kind = ROLE_NONE};
    answer.role.field = role->field;
    *last = (struct last_fit){claim, answer.role.kind ? role_number(heap, answer.role) : 0,
                              answer.extent, answer.is_contradicted};
  }
  if (last->is_contradicted)
    dispute(state, false);
  else if (last->role)
    combine(heap, claim, last->role, last->extent);
}

static void settle(struct typed_heap *heap, struct claim claim, struct last_fit *last) {
  struct block_state *state = state_of(heap, claim.target);
  const struct role *role = role_at(heap, claim.role);
  if (role->kind == ROLE_UNTYPED) {
    state->is_doubted |= !claim.detail;
    return;
  }
  if (state->is_banned || (state->is_disputed && !state->role && role->kind < ROLE_OWNER))
    return;
  if (role->kind <= ROLE_COUNTS)
    settle_pointer(heap, claim, last);
  else if (role->kind != ROLE_NODE)
    combine(heap, claim, claim.role, claim.detail);
  else if (!claim.detail && fits_node(heap, claim.target, role->container) &&
           !is_sentinel(heap, role, state))
    combine(heap, claim, claim.role, 1);
}

void settle_claims(struct typed_heap *heap) {
  struct spill_array wave = {.space = &heap->space}, spare = wave;
  struct last_fit last = {.claim.role = 0};
  for (resolve_pointers(heap); heap->steps_left > 0 && !heap->space.has_failed;
       resolve_pointers(heap)) {
    struct spill_array *queue = &heap->claims[heap->claims[1].count > 0];
    if (!queue->count)
      break;
    const struct spill_array emptied = wave;
    wave = *queue;
    *queue = emptied;
    queue->count = 0;
    sort_claims(&wave, &spare, heap->graph->nodes.count);
    heap->steps_left -= (int64_t)wave.count;
    const struct claim *claims = wave.items;
    for (size_t index = 0; index < wave.count; index++) {
      if (index + AHEAD < wave.count) {
        __builtin_prefetch(state_of(heap, claims[index + AHEAD].target));
        nodes_prefetch(&heap->graph->nodes, claims[index + AHEAD].target);
      }
      settle(heap, claims[index], &last);
    }
  }
  spill_drop(&wave);
  spill_drop(&spare);
  spill_drop(&heap->claims[0]);
  spill_drop(&heap->claims[1]);
}

// A block's first edge comes before those from it, so one pass is enough.
size_t retract_tainted(struct typed_heap *heap) {
  bool has_tainted = false;
  for (size_t block = 0; block < heap->states.count; block++)
    has_tainted |= state_of(heap, block)->is_tainted;
  const struct typed_edge *edges = heap->edges.items;
  size_t count = 0;
  for (size_t index = 0; has_tainted && index < heap->edges.count; index++) {
    struct block_state *state = state_of(heap, edges[index].target);
    if (!edges[index].is_first || edges[index].source == NO_BLOCK || !state->role ||
        !state_of(heap, edges[index].source)->is_tainted)
      continue;
    *state = (struct block_state){
        .is_tainted = true, .is_disputed = state->is_disputed, .is_banned = state->is_banned};
    count++;
  }
  return count;
}

void drop_doubted(struct typed_heap *heap) {
  const struct typed_edge *edges = heap->edges.items;
  bool has_doubted = false;
  for (size_t block = 0; block < heap->states.count; block++)
    has_doubted |= state_of(heap, block)->is_doubted;
  if (!has_doubted)
    return;
  for (size_t index = 0; index < heap->edges.count; index++)
    if (edges[index].source != NO_BLOCK && state_of(heap, edges[index].target)->role)
      state_of(heap, edges[index].source)->is_doubted = false;
  for (uint32_t block = 0; block < heap->states.count; block++) {
    struct block_state *state = state_of(heap, block);
    const struct role *role = role_at(heap, state->role);
    if (state->is_doubted && !state->is_certain && role->type && role->kind != ROLE_CLASS &&
        !role->type->is_polymorphic && !(role->block && role->block->form == MEMPROF_FORM_SHARED) &&
        !role_by_stack(heap, block))
      state->role = 0;
  }
}
